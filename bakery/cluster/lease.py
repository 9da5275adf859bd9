"""Temporary resources: tagged when they are made, and removed by their ids and by that tag."""

import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from bakery import aws, files, lag, process, progress, tags, times
from bakery.cluster.leftovers import LIVE, Leftover, find, instances
from bakery.cluster.removal import NotTerminated, Removal
from bakery.settings import Settings

__all__ = ["LIVE", "Lease", "Leftover", "find", "folder", "import_key", "instances", "new_key", "remove"]

# By then every listing shows a resource.
_NEW_FOR = timedelta(minutes=15)


@dataclass(frozen=True)
class Lease:
    cloud: aws.Cloud
    expires: datetime
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    kept: set[str] = field(default_factory=set)  # ids that outlive it, whatever tags a listing shows on them
    freed_by: str = ""  # the command that finishes a release that was cut short, if not a sweep of this run

    @property
    def tags(self) -> dict[str, str]:
        return {tags.RUN: self.cloud.settings.run_id, tags.EXPIRES: times.iso(self.expires), tags.LEASE: self.id}

    @property
    def folder(self) -> Path:
        return folder(self.cloud.settings, self.id)

    def hold(self, kind: str, *ids: str) -> None:
        """Note what was just made, since listings may not show it yet. On disk, for the next command too."""
        notes = self.folder / "made"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        notes.mkdir(exist_ok=True)
        for id in ids:
            (notes / id).write_text(kind)

    def held(self) -> list[Leftover]:
        """What `hold` noted lately."""
        since = (times.now() - _NEW_FOR).timestamp()
        notes = [note for note in sorted(self.folder.glob("made/*")) if note.stat().st_mtime > since]
        return [Leftover(kind, note.name) for note in notes if (kind := note.read_text())]

    def _forget(self, removed: Iterable[Leftover]) -> None:
        for item in removed:
            with suppress(OSError):
                (self.folder / "made" / item.id).unlink()

    def key_pair(self, purpose: str, private_file: Path) -> str:
        """A new key pair, whose private half never leaves this machine."""
        name = f"bakery-{self.id}-{purpose}"
        import_key(self.cloud, name, new_key(private_file), self.tags)
        self.hold("key pair", name)
        return name

    def leftovers(self) -> list[Leftover]:
        return [item for item in find(self.cloud, {f"tag:{tags.LEASE}": self.id}) if item.id not in self.kept]

    def end_instances(self, thorough: bool = False) -> None:
        """The one step that stops the bill, for when there may be no time for the rest.

        Be `thorough` after a failure or an interrupt, which may have cost us the reply that named an instance.
        """

        def listing() -> list[Leftover]:
            found = instances(self.cloud, {f"tag:{tags.LEASE}": self.id})
            return [Leftover("instance", raw["InstanceId"], raw) for raw in found]

        removal = Removal(self.cloud, listing, [item for item in self.held() if item.kind == "instance"])
        removal.terminate()
        for _ in lag.looks(self.cloud) if thorough else [None]:
            removal.look()
            removal.terminate()

    def remove_some(self, chosen: Callable[[Leftover], bool], also: Sequence[Leftover] = ()) -> None:
        """Best effort, while the lease goes on. What is slow to go stays for its release."""
        known = [*also, *filter(chosen, self.held())]
        removal = Removal(self.cloud, lambda: list(filter(chosen, self.leftovers())), known)
        removal.finish(60 if self.cloud.is_local else 1200)
        self._forget(removal.removed)

    def release(self, also: Sequence[Leftover] = (), thorough: bool = False) -> bool:
        """Remove it all, and say whether it is gone. Raises if instances may still run; after that it only warns."""
        removal = Removal(self.cloud, self.leftovers, dict.fromkeys([*also, *self.held()]))
        # GPU instances can take very long to end, so only the first part of the wait is shielded from Ctrl-C.
        first_wait, second_wait = (30, 60) if self.cloud.is_local else (120, 2 * 3600)
        is_ending = False
        try:
            with process.shielded():
                removal.terminate()
                is_ending = any(item.kind == "instance" for item in removal.removed)
                if thorough or not is_ending:
                    self.end_instances(thorough)
                is_ending = True
                if thorough:
                    for _ in lag.looks(self.cloud):
                        removal.look()
                if removal.finish(first_wait):
                    shutil.rmtree(self.folder, ignore_errors=True)
                    return True
            progress.note(f"{removal.remainder()} Waiting up to {times.human(second_wait)} to free the rest.")
            if removal.finish(second_wait):
                shutil.rmtree(self.folder, ignore_errors=True)
                return True
            problem = removal.remainder()
        except aws.FAILURES as error:
            if isinstance(error, NotTerminated) or not is_ending:
                raise
            problem = aws.explain(error).message
        finally:
            self._forget(removal.removed)
        progress.warn(f"No instance will keep running, but the clean-up is unfinished. {problem} {self._sweep_hint()}")
        return False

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
        command = self.freed_by or f"bakery sweep --run {self.cloud.settings.run_id} --yes"
        return f"`{command}` removes what is left."


def folder(settings: Settings, lease_id: str) -> Path:
    """For keys and ids, when a lease's resources outlive the command."""
    return settings.home / "leases" / re.sub(r"\W", "_", lease_id or "none")


def new_key(private_file: Path) -> bytes:
    """Write a private key, and give its public half."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    files.write_atomic(private_file, private, 0o600)
    return key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)


def import_key(cloud: aws.Cloud, name: str, public: bytes, marks: dict[str, str]) -> None:
    with aws.tolerating("InvalidKeyPair.Duplicate"):  # our own, if the first reply was lost
        cloud.ec2.import_key_pair(
            KeyName=name, PublicKeyMaterial=public, TagSpecifications=tags.specifications(marks, "key-pair")
        )


def remove(
    cloud: aws.Cloud, listing: Callable[[], list[Leftover]], timeout: float = 2 * 3600, known: Iterable[Leftover] = ()
) -> set[Leftover]:
    """Remove what is known and what the listing shows, and give what went. Warns of what is slow to go."""
    removal = Removal(cloud, listing, known)
    if not removal.finish(timeout):
        progress.warn(f"{removal.remainder()} Sweep again later to free the rest.")
    return removal.removed
