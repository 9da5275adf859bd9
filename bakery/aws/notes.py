"""Notes on this machine of what a lease has just made, for as long as EC2's listings may not show it."""

from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from bakery import aws
from bakery.aws.leftovers import KINDS, Leftover
from bakery.core import files, progress, times
from bakery.core.errors import BakeryError

_NEW_FOR = timedelta(minutes=15)
_KEYS = ("kind", "id", "run", "place", "at")


def place(cloud: aws.Cloud) -> str:
    """What tells the ids of one cloud, account and region from those of another."""
    return f"{'local' if cloud.is_local else 'aws'} {cloud.account} {cloud.region}"


def add(cloud: aws.Cloud, lease_folder: Path, item: Leftover) -> None:
    """Note that a resource was just made."""
    note = {"kind": item.kind, "id": item.id, "run": cloud.settings.run_id, "place": place(cloud), "at": times.iso()}
    lease_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_atomic(lease_folder / "made" / f"{item.id}.json", files.dump_versioned(note))


def recent(cloud: aws.Cloud, lease_folder: Path, run: str | None = None) -> list[Leftover]:
    """The resources that were lately noted in this account and region, by any run unless one is named."""
    since = times.iso(times.now() - _NEW_FOR)
    found = []
    for path in sorted(lease_folder.glob("made/*.json")):
        try:
            note = _read(path)
        except FileNotFoundError:  # its lease has just ended
            continue
        except (BakeryError, OSError):
            progress.warn(f"The note {path} cannot be read, so only EC2's listings can show what it names.")
            continue
        if note["at"] > since and note["place"] == place(cloud) and run in (None, note["run"]):
            found.append(Leftover(note["kind"], note["id"]))
    return found


def _read(path: Path) -> dict[str, str]:
    note = files.load_versioned(files.read_bytes(path), path)
    if not all(isinstance(note.get(key), str) for key in _KEYS) or note["kind"] not in KINDS:
        raise BakeryError(f"{path} is damaged.")
    return note


def forget(lease_folder: Path, removed: Iterable[Leftover]) -> None:
    """Drop the notes of resources that are gone."""
    for item in removed:
        (lease_folder / "made" / f"{item.id}.json").unlink(missing_ok=True)
