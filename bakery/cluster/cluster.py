"""A cluster to work with, launched or adopted."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from bakery import aws, remote
from bakery.aws import instances, lease, network, tags
from bakery.aws.leftovers import Leftover
from bakery.cluster import adoption, directory, formats, gpu_wait, jobs, launch, lifetime, wiring
from bakery.cluster.model import ClusterSpec, ClusterState
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError, suggest
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.registry import resolve
from bakery.remote import transfer
from bakery.remote.fleet import Fleet, OnLine, Outcome
from bakery.remote.node import Node


class Cluster:
    """Nodes are chosen with `on`: ranks, ranges and group names, such as "0,2-3,ps". A `with` block ends it."""

    def __init__(self, cloud: aws.Cloud | None, found: ClusterState, fleet: Fleet | None = None) -> None:
        self._cloud = cloud  # None if adopted
        self.found = found
        self.fleet = fleet or Fleet()
        self._signals = ExitStack()

    @classmethod
    def up(cls, cloud: aws.Cloud, spec: ClusterSpec) -> Self:
        """Launch it, or reuse the caller's cluster of that name."""
        if adoption.adopted(cloud.settings, spec.name):
            raise BadInput(f"{spec.name} is an adopted cluster.", "Use another name.")
        image, owner, fleet = resolve.resolve(cloud, spec.image), directory.me(cloud), Fleet()
        with lease.locked(cloud.settings, directory.lease_id(cloud, owner, spec.name)):
            # One that never became ready was cut short, and is launched again.
            everyones = directory.launched_by_now(cloud, owner, spec.name)
            existing = [found for found in everyones if (found.owner, found.name) == (owner, spec.name) and found.ready]
            if not existing:
                return cls(cloud, launch.ClusterLauncher(cloud, spec, image).launch(fleet), fleet)
            launch.refuse_if_different(existing[0], spec, image)
            cluster = cls(cloud, existing[0], fleet)
            progress.note(f"Reusing the cluster {spec.name}.")
            if cluster.found.state == "running":
                lifetime.admit_caller(cloud, instances.describe(cloud, [cluster.nodes[0].id])[0])
                cluster.exec("true")
                gpu_wait.await_usable(cloud, fleet, cluster.found)
            else:
                cluster.start(spec.ttl)
            return cluster

    @classmethod
    def find(
        cls,
        settings: Settings,
        connect: Callable[[], aws.Cloud],
        name: str,
        owner: str | None = None,
        fragment: bool = False,
    ) -> Self:
        """The caller's own, unless `owner` names another. An adopted cluster needs no credentials."""
        if not owner and (hosts := adoption.adopted(settings, name)):
            return cls(None, hosts[0])
        cloud = connect()
        everyones = directory.launched_by_now(cloud, owner or directory.me(cloud), name)
        known = [found for found in everyones if found.owner == (owner or directory.me(cloud))]
        known += [] if owner else adoption.adopted(settings)
        matches = [f for f in known if f.name == name] or [f for f in known if fragment and name in f.name]
        if len(matches) == 1:
            return cls(cloud if matches[0].lease else None, matches[0])
        if matches:
            raise BadInput(f"'{name}' fits {', '.join(found.name for found in matches)}.", "Give more of the name.")
        if theirs := [found.owner for found in everyones if found.name == name]:
            raise BadInput(f"The cluster {name} is {theirs[0]}'s.", f"Pass --owner {theirs[0]} to act on it.")
        hint = suggest(name, (found.name for found in known)) or "`bakery cluster up` launches one."
        raise NoSuchCluster(f"There is no cluster {name} in {cloud.region}.", hint)

    @classmethod
    def of_hosts(cls, found: ClusterState, stored: Json) -> Self:
        """Adopt what `adoption.describe_hosts` gave."""
        if (found.folder / "cluster.json").exists():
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
        if self._cloud is None:
            raise BadInput(f"{self.name} is adopted, so its hosts are not bakery's to stop, start or time.")
        return self._cloud

    @property
    def hostfile(self) -> str:
        """The MPI host file's path on each node, from the home folder."""
        return f".bakery/{self.name}/hostfile"

    def cost(self) -> float | None:
        """In US dollars since the nodes last started. None if unknown."""
        return directory.cost(self._cloud, self.found)

    def taken_away(self) -> str | None:
        """Why a node is gone, if that is none of the image's doing."""
        if self._cloud is None:
            return None
        if self.found.expires and times.iso() >= self.found.expires:
            return "the cluster reached its time limit"
        for raw in instances.describe(self._cloud, [node.id for node in self.nodes]):
            if raw.get("StateReason", {}).get("Code", "").startswith(("Server.", "Client.UserInitiated")):
                return instances.why_ended(raw)
        return "a spot node was lost" if self.found.spot else None

    def select(self, on: str | int | None = None) -> list[Node]:
        """All nodes must exist if all are asked for: a job on the survivors would only seem to have worked."""
        if on is None and (gone := sorted(set(range(self.found.size)) - {node.rank for node in self.nodes})):
            ranks = ", ".join(f"rank {rank}" for rank in gone)
            raise BakeryError(f"{self.name} has lost {ranks}.", "Choose the others with --on, or launch it again.")
        if self.found.lease and not (self.found.folder / directory.KEY).exists():
            cause = f"The key of {self.name} is not in {self.found.folder}."
            raise BakeryError(cause, "Use the machine that launched it, or copy that folder from there.")
        return formats.select(self.found, None if on is None else str(on))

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
    ) -> list[Outcome]:
        """Run on the nodes at once, in the conda env `env`. Raises if any fails, unless not `check`."""
        shell = jobs.as_shell(command)
        scripts = {node: jobs.script(self.found, node, shell, env, variables) for node in self.select(on)}
        outcomes = self.fleet.run(scripts, on_line, timeout)
        return remote.require(outcomes, "The command", shown=bool(on_line)) if check else outcomes

    def detach(self, command: str | Sequence[str], *, on: str | int | None = None, env: str | None = None) -> str:
        """Start a job that outlives this program. Gives its id, for `logs`."""
        job, shell = jobs.new_id(), jobs.as_shell(command)
        scripts = {node: jobs.detached(job, jobs.script(self.found, node, shell, env)) for node in self.select(on)}
        remote.require(self.fleet.run(scripts), "Starting the job")
        return job

    def logs(
        self, job: str = "latest", *, on: str | int | None = None, follow: bool = False, on_line: OnLine | None = None
    ) -> list[Outcome]:
        outcomes = self.fleet.run(dict.fromkeys(self.select(on), jobs.reader(job, follow)), on_line)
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
        return formats.render(self.found, format, rank)

    @aws.explained()
    def extend(self, by: str) -> None:
        lifetime.extend(self.cloud, self.fleet, self.found, by)
        self._refresh(lambda raw: tags.of(raw).get(tags.EXPIRES) != self.found.expires)

    @aws.explained()
    def stop(self) -> None:
        self.fleet.close()
        try:
            lifetime.stop(self.cloud, self.found)
        except instances.StillStopping as slow:
            progress.warn(f"{slow.message} {slow.remedy}")
            self._refresh(lambda raw: True)
        else:
            self._refresh(lambda raw: raw["State"]["Name"] == "stopped" and tags.EXPIRES not in tags.of(raw))

    @aws.explained()
    def start(self, ttl: str | None = None) -> None:
        lifetime.start(self.cloud, self.fleet, self.found, ttl)

        def has_started(raw: Json) -> bool:
            is_reachable = "PublicIpAddress" in raw or network.route(self.cloud) != "public"
            return raw["State"]["Name"] == "running" and tags.EXPIRES in tags.of(raw) and is_reachable

        self._refresh(has_started)

    def _refresh(self, has_changed: Callable[[Json], bool]) -> None:
        ids = [node.id for node in self.nodes]
        self.found = directory.of_instances(self.cloud, instances.describe_changed(self.cloud, ids, has_changed))

    @aws.explained()
    def down(self) -> bool:
        """Terminate it and free all that it used. Adopted hosts only lose the cluster's key.

        Raises if AWS does not accept the termination. If the rest is slow or fails, it warns and gives False.
        """
        with progress.step(f"End {self.name}"):
            if self.found.lease:
                return self._terminate(self.found.lease)
            with interrupts.shielded():
                self._forget()
            return True

    def _terminate(self, lease_id: str) -> bool:
        remains = lease.Lease(self.cloud, times.now(), lease_id, freed_by=f"bakery cluster down {self.name}")
        try:
            return remains.release(also=[Leftover("instance", node.id) for node in self.nodes], lock=True)
        except aws.FAILURES:
            lifetime.power_off(self.fleet, self.found)
            raise
        finally:
            self.fleet.close()

    def _forget(self) -> None:
        for outcome in self.fleet.run(dict.fromkeys(self.nodes, wiring.unwire_script(self.found)), timeout=30):
            if not outcome.ok:
                progress.warn(f"{outcome}; the cluster's key may be left in its authorized_keys.")
        self.fleet.close()
        shutil.rmtree(self.found.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        self._signals.enter_context(interrupts.interruptible())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._signals:
            self.down()


class NoSuchCluster(BadInput):
    pass


def free_remains(cloud: aws.Cloud, name: str, owner: str | None) -> bool:
    """After its nodes have ended themselves, a cluster's addresses, groups and key are still there."""
    lease_id = directory.lease_id(cloud, owner or directory.me(cloud), name)
    remains = lease.Lease(cloud, times.now(), lease_id, freed_by=f"bakery cluster down {name}")
    was_launched_here = remains.folder.exists()
    found = bool(remains.held() or remains.leftovers())
    remains.release(thorough=was_launched_here, lock=True)
    return found
