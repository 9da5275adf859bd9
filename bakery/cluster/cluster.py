"""A cluster to work with, launched or adopted."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from bakery import aws, remote
from bakery.aws import instances, lease, originals, tags
from bakery.cluster import (
    adoption,
    directory,
    formats,
    gpu_wait,
    jobs,
    launch,
    launch_plan,
    lifetime,
    reuse,
    selection,
    wiring,
)
from bakery.cluster.model import ClusterSpec, ClusterState
from bakery.cluster.swap import loan, replacement, rules, steps
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.registry import resolve
from bakery.registry.images import Image
from bakery.remote import transfer
from bakery.remote.fleet import KEPT_BYTES, Fleet, OnLine, Outcome
from bakery.remote.node import Node


class NoSuchCluster(BadInput):
    """No cluster has the name that was asked for."""


class Cluster:
    """Nodes to run commands on. The end of a `with` block ends the cluster.

    Methods choose nodes with `on`: ranks, ranges and group names, such as "0,2-3,ps". None means all.
    """

    def __init__(self, cloud: aws.Cloud | None, found: ClusterState, fleet: Fleet | None = None) -> None:
        self._cloud = cloud  # None if adopted
        self.found = found
        self.fleet = fleet or Fleet()
        self._signals = ExitStack()
        self._loan: loan.Loan | None = None

    @classmethod
    def up(cls, cloud: aws.Cloud, spec: ClusterSpec) -> Self:
        """Launch a cluster, or reuse the caller's cluster of that name."""
        if adoption.find(cloud.settings, spec.name):
            raise BadInput(f"{spec.name} is an adopted cluster.", "Use another name.")
        image = resolve.resolve(cloud, spec.image)
        owner = directory.me(cloud)
        with lease.locked(cloud.settings, directory.family(cloud, owner, spec.name)):
            existing = directory.find_ready(cloud, owner, spec.name)
            if existing is None:
                fleet = Fleet()
                launched = launch.launch(launch_plan.make(cloud, spec, image), fleet)
                return cls(cloud, launched, fleet)
            cluster = cls(cloud, existing)
            cluster._reuse(spec, image)
            return cluster

    def _reuse(self, spec: ClusterSpec, image: Image) -> None:
        """Make a cluster that exists as ready as a new one, and as the spec asks. A refusal changes nothing."""
        reuse.refuse_if_different(self.cloud, self.found, spec, image)
        progress.note(f"Reusing the cluster {self.name}.")
        if self.found.state == "running" and self.found.expires:
            lifetime.admit_caller(self.cloud, instances.describe(self.cloud, [self.nodes[0].id])[0])
            self.exec("true")
            reuse.apply_limit(self.cloud, self.fleet, self.found, spec)
            if spec.await_gpus:
                gpu_wait.await_usable(self.cloud, self.fleet, self.found)
        else:
            self._start(spec.ttl, spec.await_gpus)
        changed = reuse.apply_the_rest(self.cloud, self.fleet, self.found, spec)
        if changed:
            self._refresh(lambda raw: changed.items() <= tags.of(raw).items())

    @classmethod
    def find(
        cls,
        settings: Settings,
        connect: Callable[[], aws.Cloud],
        name: str,
        owner: str | None = None,
        fragment: bool = False,
    ) -> Self:
        """The caller's cluster of this name, or that of `owner`. With `fragment`, a part of the name will do.

        An adopted cluster is found without credentials.
        """
        adopted = None if owner else adoption.find(settings, name)
        if adopted:
            return cls(None, adopted)
        cloud = connect()
        whose = owner or directory.me(cloud)
        everyones = directory.launched_by_now(cloud, whose, name)
        known = [found for found in everyones if found.owner == whose]
        if not owner:
            known += adoption.list_all(settings)

        matches = [found for found in known if found.name == name]
        # Of launches that raced, the one that finished has the name.
        matches = sorted(matches, key=lambda found: not found.ready)[:1]
        if fragment and not matches:
            matches = [found for found in known if name in found.name]
        if len(matches) == 1:
            return cls(cloud if matches[0].lease else None, matches[0])
        if matches:
            raise BadInput(f"'{name}' fits {', '.join(found.name for found in matches)}.", "Give more of the name.")
        owners = [found.owner for found in everyones if found.name == name]
        if owners:
            raise BadInput(f"The cluster {name} is {owners[0]}'s.", f"Pass --owner {owners[0]} to act on it.")
        hint = suggest(name, [found.name for found in known]) if known else "`bakery cluster up` launches one."
        raise NoSuchCluster(f"There is no cluster {name} in {cloud.region}.", hint)

    @classmethod
    def of_hosts(cls, found: ClusterState, stored: Json) -> Self:
        """Adopt the hosts that `adoption.describe_hosts` has described."""
        if adoption.is_remembered(found):
            raise BadInput(f"There is an adopted cluster {found.name} already.", "`bakery cluster down` forgets it.")
        cluster = cls(None, found)
        try:
            wiring.wire(cluster.fleet, found)
        except BaseException:
            cluster.down()
            raise
        adoption.remember(found, stored)
        return cluster

    @property
    def name(self) -> str:
        return self.found.name

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.found.nodes

    @property
    def cloud(self) -> aws.Cloud:
        """The cloud that the nodes run in. Raises for an adopted cluster."""
        if self._cloud is None:
            raise BadInput(f"{self.name} is adopted, so its hosts are not bakery's to stop, start or time.")
        return self._cloud

    @property
    def hostfile(self) -> str:
        """The MPI host file's path on each node, from the home folder."""
        return f"{wiring.folder_on_nodes(self.found)}/hostfile"

    def cost(self) -> float | None:
        """The nodes' price in US dollars since they last started, or None if it is unknown."""
        return directory.cost(self._cloud, self.found)

    def taken_away(self) -> str | None:
        """Why a node is gone, if that is none of the image's doing."""
        if self._cloud is None:
            return None
        if self.found.expires and times.iso() >= self.found.expires:
            return "the cluster reached its time limit"
        for raw in instances.describe(self._cloud, self.found.ids):
            if raw.get("StateReason", {}).get("Code", "").startswith(("Server.", "Client.UserInitiated")):
                return instances.why_ended(raw)
        return "a spot node was lost" if self.found.spot else None

    def select(self, on: str | int | None = None) -> list[Node]:
        """The nodes that `on` chooses. If that is all, none may be lost: a job on the rest would only seem to work."""
        lost_ranks = set(range(self.found.size)) - {node.rank for node in self.nodes}
        if on is None and lost_ranks:
            ranks = ", ".join(f"rank {rank}" for rank in sorted(lost_ranks))
            raise BakeryError(f"{self.name} has lost {ranks}.", "Choose the others with --on, or launch it again.")
        if on is None and self.found.is_half_swapped:
            raise BakeryError(replacement.mending_later(self.found), "Until then, choose its nodes with --on.")
        self._require_key()
        if on is None:
            return list(self.nodes)
        return selection.select(self.found, str(on))

    def _require_key(self) -> None:
        if self.found.lease and not (self.found.folder / directory.KEY).exists():
            cause = f"The key of {self.name} is not in {self.found.folder}."
            raise BakeryError(cause, "Use the machine that launched it, or copy that folder from there.")

    def exec(
        self,
        command: str | Sequence[str],
        *,
        on: str | int | None = None,
        env: str | None = None,
        variables: Mapping[str, str] | None = None,
        on_line: OnLine | None = None,
        timeout: float | None = None,
        check: bool = True,
        kept_bytes: int = KEPT_BYTES,
    ) -> list[Outcome]:
        """Run a command on the nodes at once, in the conda env `env`. With `check`, raise if any fails.

        An outcome keeps `kept_bytes` of each stream.
        """
        text = jobs.as_shell(command)
        scripts = {node: jobs.script(self.found, node, text, env, variables) for node in self.select(on)}
        outcomes = self.fleet.run(scripts, on_line, timeout, kept_bytes=kept_bytes)
        if check:
            remote.require(outcomes, "The command", shown=bool(on_line))
        return outcomes

    def detach(self, command: str | Sequence[str], *, on: str | int | None = None, env: str | None = None) -> str:
        """Start a job that outlives this program. Gives its id, for `logs`."""
        job = jobs.new_id()
        text = jobs.as_shell(command)
        scripts = {node: jobs.detached(job, jobs.script(self.found, node, text, env)) for node in self.select(on)}
        remote.require(self.fleet.run(scripts), "Starting the job")
        return job

    def logs(
        self,
        job: str = "latest",
        *,
        on: str | int | None = None,
        follow: bool = False,
        on_line: OnLine | None = None,
        kept_bytes: int = KEPT_BYTES,
    ) -> list[Outcome]:
        """Read a detached job's output. With `follow`, read it to the job's end, and raise if the job fails."""
        scripts = dict.fromkeys(self.select(on), jobs.reader(job, follow))
        outcomes = self.fleet.run(scripts, on_line, kept_bytes=kept_bytes)
        # A node that lacks the job says so on standard error, and succeeds.
        if all(outcome.ok and outcome.stderr for outcome in outcomes):
            raise BakeryError(f"{self.name} has no job {job}.", "`bakery cluster exec --detach` starts one.")
        return remote.require(outcomes, "The job", shown=bool(on_line))

    def push(
        self,
        source: str | Path,
        target: str | None = None,
        *,
        exclude: Sequence[str] = (),
        delete: bool = False,
        on: str | int | None = None,
    ) -> None:
        """Sync a folder or file; by default to its own name in the home folder."""
        path = Path(source)
        transfer.push(self.fleet, self.select(on), path, target or path.resolve().name, exclude, delete)

    def pull(self, pattern: str, target: str | Path = ".", *, on: str | int | None = None) -> list[Path]:
        """Fetch what matches into `target/rank-N/`."""
        return transfer.pull(self.fleet, self.select(on), pattern, Path(target))

    def config(self, format: str, rank: int = 0) -> str:
        """The cluster in another tool's format: `mpi`, `ssh`, `ansible`, `deeppool`, or `tf` for one rank."""
        return formats.render(self.found, format, rank)

    @aws.explained()
    def extend(self, by: str) -> None:
        """Add time, such as `2h`, to the cluster's limit."""
        lifetime.extend(self.cloud, self.fleet, self.found, by)
        self._refresh(lambda raw: tags.of(raw).get(tags.EXPIRES) != self.found.expires)

    @aws.explained()
    def stop(self) -> None:
        """Stop the nodes, and keep their disks."""
        self.close()
        try:
            lifetime.stop(self.cloud, self.found)
        except instances.StillStopping as slow:
            progress.warn(f"{slow.message} {slow.remedy}")
            self._refresh(lambda raw: True)
        else:
            self._refresh(lambda raw: raw["State"]["Name"] == "stopped" and tags.EXPIRES not in tags.of(raw))

    @aws.explained()
    def start(self, ttl: str | None = None) -> None:
        """Start the nodes, with a new time limit. The default is that of the launch."""
        self._start(ttl, await_gpus=True)

    def _start(self, ttl: str | None, await_gpus: bool) -> None:
        self._require_key()  # without it, the nodes would start and could not be told of their limit
        lifetime.start(self.cloud, self.fleet, self.found, ttl, await_gpus)

        def has_started(raw: Json) -> bool:
            return directory.is_reachable(self.cloud, raw) and tags.EXPIRES in tags.of(raw)

        self._refresh(has_started)

    def swap(
        self, image: Image | str, *, await_gpus: bool = True, reversible: bool = False, at_warm_rate: bool = False
    ) -> None:
        """Put another image on the same instances, and wait until they are ready. Their root disks' files are lost.

        Raises SwapRefused if no node was changed, as for an image that could not be swapped back although it must be
        `reversible`. After NoCapacity or NodeFailure the cluster is half-swapped, which another swap mends.
        With `at_warm_rate`, as for a cluster that was warmed, EBS fills the new disks at the setting `warm_rate`.
        """
        with rules.refusing():
            if self.found.lease is None:
                raise BadInput(f"{self.name} is adopted, so its hosts' disks are not bakery's to replace.")
            self._require_key()
            if isinstance(image, str):
                image = resolve.resolve(self.cloud, image)
        swap = steps.Swap(image, await_gpus, reversible, self._loan, at_warm_rate)
        with progress.step(f"Swap {self.name} to {image.name}"), self._changing_disks(image.ami_id):
            steps.run(self.cloud, self.fleet, self.found, swap)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Keep the root volumes that the block's first swap replaces, and put them back however the block ends."""
        if self._loan:  # the outer block puts them back
            yield
            return
        self._loan = loan.Loan()
        try:
            with interrupts.interruptible():
                yield
        except BaseException:
            try:
                self._end_loan()
            except BakeryError as error:
                progress.warn(f"{error.message} {error.remedy}")
            raise
        self._end_loan()

    def _end_loan(self) -> None:
        assert self._loan
        original = self._loan.original
        self._loan = None
        if original is None:
            return
        doubt = f"{self.name} may not have its own disks back."
        remedy = loan.hint_if_in_doubt(self.name, original.image)
        try:
            with progress.step(f"Give {self.name} its own disks back"), self._changing_disks(original.ami_id):
                loan.end(self.cloud, self.fleet, self.found)
        except BakeryError as error:
            raise BakeryError(f"{doubt} {error.message}", remedy) from error
        except KeyboardInterrupt:
            progress.warn(f"{doubt} {remedy}")
            raise

    @contextmanager
    def _changing_disks(self, ami_id: str) -> Iterator[None]:
        """Wrap a change to this AMI, after which `found` is up to date whether or not it has worked."""
        assert self.found.lease

        def has_it(raw: Json) -> bool:
            return originals.running_ami(raw) == ami_id and tags.SWAPPING not in tags.of(raw)

        with aws.explained(), interrupts.interruptible(), lease.locked(self.cloud.settings, self.found.lease):
            try:
                yield
            except rules.SwapRefused:
                raise
            except BaseException as error:
                self.found = replace(self.found, image=None, ami_id=None, is_half_swapped=True)
                if isinstance(error, remote.NodeFailure):  # the nodes may have another user, or be whole
                    with suppress(*aws.FAILURES):
                        self._refresh(lambda raw: originals.running_ami(raw) == ami_id)
                raise
            self._refresh(has_it)

    def _refresh(self, has_changed: Callable[[Json], bool]) -> None:
        """Look at the nodes again, once a listing shows our change on each."""
        described = instances.describe_changed(self.cloud, self.found.ids, has_changed)
        live = [raw for raw in described if not instances.has_ended(raw)]
        self.found = directory.of_instances(self.cloud, live or described)

    @aws.explained()
    def down(self) -> bool:
        """Terminate it and free all that it used. Adopted hosts only lose the cluster's key.

        Raises if AWS does not accept the termination. If the rest is slow or fails, it warns and gives False.
        """
        with progress.step(f"End {self.name}"), closing(self):
            if self.found.lease:
                return lifetime.terminate(self.cloud, self.fleet, self.found)
            with interrupts.shielded():
                self._forget()
            return True

    def _forget(self) -> None:
        for outcome in self.fleet.run(dict.fromkeys(self.nodes, wiring.unwire_script(self.found)), timeout=30):
            if not outcome.ok:
                progress.warn(f"{outcome}; the cluster's key may be left in its authorized_keys.")
        shutil.rmtree(self.found.folder, ignore_errors=True)

    def close(self) -> None:
        """Hang up on the nodes, and leave them running. The next command connects again."""
        self.fleet.close()

    def __enter__(self) -> Self:
        self._signals.enter_context(interrupts.interruptible())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._signals:
            self.down()
