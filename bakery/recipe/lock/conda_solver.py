"""Solving conda packages with rattler."""

import asyncio
import atexit
import re
import time
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bakery.core import download
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe.lock import packages, requirements
from bakery.recipe.lock.packages import CHANNEL, CondaPackage
from bakery.recipe.lock.requirements import Line

if TYPE_CHECKING:
    from rattler import MatchSpec, RepoDataRecord

T = TypeVar("T")


class Unreadable(BakeryError):
    """The index of one of `channels` cannot be read."""

    def __init__(self, channels: Sequence[str], details: str) -> None:
        cause = f"Cannot read the index of the channel {' or '.join(channels)}."
        super().__init__(cause, "Check its name and the network.", details)
        self.channels = channels


def records(
    specs: Sequence[str],
    subdir: str,
    virtual: dict[str, str],
    cache: Path,
    channels: Sequence[str] = (CHANNEL,),
    constraints: Sequence[str] = (),
) -> list["RepoDataRecord"]:
    """The channels' packages for the specs, on a system with these virtual packages, such as `__glibc`."""
    import rattler
    from rattler import exceptions

    present = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in virtual.items()
    ]
    solving = rattler.solve(
        [packages.channel_url(channel) for channel in channels],
        [parse(spec) for spec in specs],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")],
        virtual_packages=present,
        channel_priority=rattler.ChannelPriority.Flexible,  # conda's default
        constraints=[parse(constraint) for constraint in constraints],
    )
    names = ", ".join(channels)
    try:
        return _read(solving, channels)
    except exceptions.SolverError as error:
        system = f"{subdir} with glibc {virtual['__glibc']}" if "__glibc" in virtual else subdir
        wanted = ", ".join(specs) if len(specs) <= 8 else f"these {len(specs)} specs"
        cause = f"{names} {'has' if len(channels) == 1 else 'have'} no packages for {wanted} on {system}."
        said = str(error).splitlines()
        details = "\n".join(said if len(said) <= 15 else [*said[:15], "[later lines are left out]"])
        raise BadInput(cause, "Correct the names, or choose other versions.", details) from None


def listed(names: Sequence[str], subdir: str, cache: Path, channels: Sequence[str]) -> list["RepoDataRecord"]:
    """Every package of these names that the channels have."""
    import rattler

    gateway = rattler.Gateway(cache_dir=cache / "repodata")
    urls = [packages.channel_url(channel) for channel in channels]
    query = gateway.query(urls, [rattler.Subdir(subdir), rattler.Subdir("noarch")], names, recursive=False)
    return [record for of_a_subdir in _read(query, channels) for record in of_a_subdir]


def _read(work: Coroutine[Any, Any, T], channels: Sequence[str]) -> T:
    """Run work of rattler's that reads these channels."""
    from rattler import exceptions

    # rattler's threads still hold Python objects just after a solve, and abort an interpreter that is exiting.
    atexit.unregister(time.sleep)
    atexit.register(time.sleep, 0.2)
    try:
        return asyncio.run(work)
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        at_fault = [channel for channel in channels if _is_named_in(str(error), channel)]
        raise Unreadable(at_fault or channels, str(error)) from None


def _is_named_in(message: str, channel: str) -> bool:
    """The address of `pytorch` is the start of that of `pytorch-nightly`, so the subdir has to follow."""
    return (
        re.search(rf"{re.escape(packages.channel_url(channel))}(/(noarch|linux-|osx-)|/?(?![\w/.-]))", message)
        is not None
    )


def require_valid(line: Line) -> None:
    from rattler import exceptions

    try:
        parse(line.text)
    except exceptions.InvalidMatchSpecError as error:
        remedy = "Write it as `numpy=2.2` or `CHANNEL::NAME>=1`. A package with extras, such as ray[default], is pip's."
        raise BadInput(f"{line}: this is not a conda spec.", remedy, str(error).splitlines()[0]) from None


def parse(spec: str) -> "MatchSpec":
    """A spec as conda reads it. The solver itself is stricter, and refuses an export's NAME=VERSION=BUILD."""
    from rattler import MatchSpec

    channel, _, rest = spec.rpartition("::")
    return MatchSpec(f"{packages.channel_url(channel)}::{rest}" if channel.startswith("file:") else spec)


def package_of(record: "RepoDataRecord") -> CondaPackage:
    """The pin of a solved package. Old packages are listed with an MD5 alone, and are downloaded to be hashed."""
    channel = packages.channel_name(str(record.channel))
    if folder := download.local_path(channel):
        channel = f"file:{requirements.shown(folder)}"
    sha256 = record.sha256.hex() if record.sha256 else download.fetch(record.url)
    return CondaPackage(f"{channel}/{record.subdir}/{record.file_name}", sha256)
