"""Leases: the temporary resources of one bake or one cluster, and their removal."""

import re
import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from bakery import aws
from bakery.aws import instances, keys, lag, notes, tags
from bakery.aws.leftovers import IsRegistered, Leftover, assume_registered, find
from bakery.aws.removal import NotTerminated, Removal
from bakery.core import files, interrupts, progress, times
from bakery.core.settings import Settings


@dataclass(frozen=True)
class Lease:
    """Resources that are tagged with one id when they are made, and removed by their own ids and by that tag."""

    cloud: aws.Cloud
    expires: datetime
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    kept: set[str] = field(default_factory=set)  # ids that outlive it, whatever tags a listing shows on them
    freed_by: str = ""  # the command that finishes a release that was cut short, if not a sweep of this run
    is_registered: IsRegistered = assume_registered
    run: str = ""  # the run that began it, if that is not this one

    @property
    def run_id(self) -> str:
        return self.run or self.cloud.settings.run_id

    @property
    def tags(self) -> dict[str, str]:
        """The tags that each of its resources must get as it is made."""
        return {tags.RUN: self.run_id, tags.EXPIRES: times.iso(self.expires), tags.LEASE: self.id}

    @property
    def folder(self) -> Path:
        return folder(self.cloud.settings, self.id)

    def hold(self, kind: str, *ids: str) -> None:
        """Note what was just made, since listings may not show it yet. On disk, for the next command too."""
        for resource_id in ids:
            notes.add(self.cloud, self.folder, Leftover(kind, resource_id))

    def held(self) -> list[Leftover]:
        """What was noted with `hold` so lately that listings may not show it."""
        return notes.recent(self.cloud, self.folder)

    def key_pair(self, purpose: str, private_file: Path) -> str:
        """Make a key pair, and give its name. Its private half goes to the file."""
        name = f"bakery-{self.id}-{purpose}"
        keys.create_pair(self.cloud, name, private_file, self.tags)
        self.hold("key pair", name)
        return name

    def leftovers(self) -> list[Leftover]:
        """Its resources, as listings show them now."""
        found = find(self.cloud, {f"tag:{tags.LEASE}": self.id}, self.is_registered)
        return [item for item in found if item.id not in self.kept]

    def end_instances(self) -> None:
        """Terminate its instances: the one step that stops the bill, for when there may be no time for the rest."""
        self._terminate_all(Removal(self.cloud, self.leftovers, self.held()), thorough=False)

    def end_instance(self, instance_id: str) -> None:
        """Terminate one of its instances while the lease goes on, and do not wait for its end."""
        Removal(self.cloud, self.leftovers, [Leftover("instance", instance_id)]).terminate()

    def _end_listed_instances(self, already: set[Leftover], thorough: bool) -> None:
        def listing() -> list[Leftover]:
            found = instances.matching(self.cloud, {f"tag:{tags.LEASE}": self.id})
            machines = [Leftover("instance", raw["InstanceId"], raw) for raw in found]
            return [machine for machine in machines if machine not in already]

        removal = Removal(self.cloud, listing)
        for _ in lag.looks(self.cloud):
            removal.look()
            removal.terminate()
            if not thorough:
                break

    def remove_some(self, chosen: Callable[[Leftover], bool], also: Sequence[Leftover] = ()) -> None:
        """Try to remove the chosen resources while the lease goes on. What is slow to go stays for its release."""
        known = [*also, *filter(chosen, self.held())]
        removal = Removal(self.cloud, lambda: list(filter(chosen, self.leftovers())), known)
        removal.finish(self.cloud.timing.partial_removal)
        notes.forget(self.folder, removal.removed)

    def release(self, also: Sequence[Leftover] = (), thorough: bool = False, lock: bool = False) -> bool:
        """Remove it all, and say whether it is gone. Raises if instances may still run; after that it only warns.

        Be `thorough` after a failure or an interrupt, which may have cost us the reply that named a resource.
        With `lock`, all but the termination happens under the lease's lock.
        """
        known_once_each = dict.fromkeys([*also, *self.held()])
        removal = Removal(self.cloud, self.leftovers, known_once_each)
        # GPU instances can take very long to end, so only the first part of the wait is shielded from Ctrl-C.
        first_wait = self.cloud.timing.shielded_removal
        second_wait = self.cloud.timing.longest_removal
        is_accepted = False
        held_lock = ExitStack()
        try:
            with interrupts.shielded():
                self._terminate_all(removal, thorough)
                is_accepted = True
                if lock:
                    held_lock.enter_context(locked(self.cloud.settings, self.id))
                if self._finish(removal, first_wait, thorough):
                    return True
                waiting = f"Waiting up to {times.human(second_wait)}; if you interrupt that, {self._sweep_hint()}"
                progress.note(f"{removal.remainder()} {waiting}")
            if self._finish(removal, second_wait):
                return True
            problem = removal.remainder()
        except aws.FAILURES as error:
            if isinstance(error, NotTerminated) or not is_accepted:
                raise
            problem = aws.explain(error).message
        finally:
            notes.forget(self.folder, removal.removed)
            held_lock.close()
        progress.warn(f"No instance will keep running, but the clean-up is unfinished. {problem} {self._sweep_hint()}")
        return False

    def _terminate_all(self, removal: Removal, thorough: bool) -> None:
        """Terminate its instances. Those whose ids we hold come first, and need no listing."""
        removal.terminate()
        try:
            self._end_listed_instances(removal.removed, thorough)
        except aws.ERRORS:
            # A listing that fails matters only if it was the one way to learn of instances.
            if not removal.removed:
                raise

    def _finish(self, removal: Removal, seconds: float, thorough: bool = False) -> bool:
        if thorough:
            for _ in lag.looks(self.cloud):
                removal.look()
        if not removal.finish(seconds):
            return False
        shutil.rmtree(self.folder, ignore_errors=True)
        return True

    def try_release(self, also: Sequence[Leftover] = (), thorough: bool = False) -> bool:
        """Clean up without hiding the error that led here. Says whether AWS is ending the instances."""
        try:
            with progress.step("Clean up"):
                self.release(also, thorough)
        except aws.FAILURES as error:
            progress.warn(
                f"Could not clean up: {aws.explain(error).message} Running instances end themselves at "
                f"{times.iso(self.expires)}. A stopped builder cannot, and its disk and unfinished image are billed "
                f"until a sweep. {self._sweep_hint()}"
            )
            return False
        return True

    def _sweep_hint(self) -> str:
        command = self.freed_by or f"bakery sweep --run {self.run_id} --yes"
        return f"`{command}` removes what is left."


def new_id(family: str) -> str:
    """An id of its own for one of a family of leases, such as those of the clusters that have had one name."""
    return f"{family}_{secrets.token_hex(4)}"


def family_of(lease_id: str) -> str:
    """The family of a lease. In the first release, all clusters of one name had that for their lease's id."""
    return lease_id.partition("_")[0]


def folders_of(settings: Settings, family: str) -> list[Path]:
    """The folders that a family's leases have on this machine. Each is named by its lease's id."""
    return sorted((settings.home / "leases").glob(f"{family}*"))


def locked(settings: Settings, lease_id: str) -> AbstractContextManager[None]:
    """Hold the lock that a lease shares with its family, so that this machine launches and ends them in turn."""
    words = "Waiting for another command that is launching or ending this cluster."
    return files.locked(settings.home / "locks" / family_of(lease_id), on_wait=lambda: progress.note(words))


def folder(settings: Settings, lease_id: str) -> Path:
    """The folder for a lease's keys and notes, which may outlive the command."""
    return settings.home / "leases" / re.sub(r"\W", "_", lease_id or "none")
