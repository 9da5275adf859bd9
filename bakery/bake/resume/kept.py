"""The note that a failed bake leaves of its kept builder. It lies beside the builder's key, in the lease's folder."""

from pathlib import Path

from bakery import aws
from bakery.aws import lease, notes
from bakery.core import files, progress, times
from bakery.core.errors import BakeryError
from bakery.registry.document import Document, Instant

KEY = "login.key"
_NOTE = "builder.json"


class Parent(Document):
    """An image that the builder's disk began with."""

    recipe: str
    ami_id: str
    inputs: dict[str, str]


class History(Document):
    """What the builder was given. The maps hold digests."""

    of_builder: dict[str, str]
    steps: list[tuple[str, dict[str, str]]]  # the key and the inputs of each step of the last run
    lasting: dict[str, str]  # of the steps that any run has finished
    downloads: dict[str, str]  # those whose pins it has

    def without_downloads(self) -> "History":
        return self.model_copy(update={"downloads": {}})


class KeptBuilder(Document):
    """An instance on which a bake can go on."""

    place: str  # the cloud, the account and the region
    recipe: str
    image_name: str  # of the bake that failed last
    failed: Instant
    instance_id: str
    expires: Instant
    run: str
    lease: str
    parents: list[Parent]  # from the root down
    history: History

    def folder(self, cloud: aws.Cloud) -> Path:
        return lease.folder(cloud.settings, self.lease)

    def with_history(self, history: History) -> "KeptBuilder":
        return self.model_copy(update={"history": history})

    def save(self, cloud: aws.Cloud) -> None:
        files.write_atomic(self.folder(cloud) / _NOTE, files.dump_versioned(self.plain()), 0o600)

    def read_again(self, cloud: aws.Cloud) -> "KeptBuilder":
        return _read(self.folder(cloud) / _NOTE)

    @property
    def sweep_command(self) -> str:
        return f"`bakery sweep --run {self.run} --yes`"


def forget(lease_folder: Path) -> None:
    """Drop the note of a builder on which no bake can go on any more."""
    (lease_folder / _NOTE).unlink(missing_ok=True)


def newest_first(cloud: aws.Cloud) -> list[KeptBuilder]:
    """The builders that this machine has kept in this account and region. Some may have ended since."""
    found = []
    for path in (cloud.settings.home / "leases").glob(f"*/{_NOTE}"):
        try:
            found.append(_read(path))
        except FileNotFoundError:  # its lease has just ended
            continue
        except BakeryError as error:
            progress.warn(f"{error.message} Its builder cannot be resumed.")
    here = [builder for builder in found if builder.place == notes.place(cloud)]
    return sorted(here, key=lambda builder: builder.failed, reverse=True)


def remind_of(cloud: aws.Cloud, recipe: str) -> None:
    """Warn of the builders that a bake from the start leaves running."""
    for builder in newest_first(cloud):
        if builder.recipe == recipe and builder.expires > times.iso():
            progress.warn(
                f"{builder.instance_id} was kept after {builder.image_name}, until {builder.expires}. "
                f"Only --resume uses it, and {builder.sweep_command} ends it sooner."
            )


def _read(path: Path) -> KeptBuilder:
    return KeptBuilder.parse(files.load_versioned(files.read_bytes(path), path), str(path))
