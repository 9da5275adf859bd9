"""Running Podman so that it works on this machine."""

import os
import resource
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bakery.core import process
from bakery.core.errors import BakeryError


def unified_cgroups() -> bool:
    """Whether this machine has cgroups v2 alone."""
    return Path("/sys/fs/cgroup/cgroup.controllers").exists()


def require() -> None:
    """Refuse a machine on which Podman is missing, or could run no container."""
    if not shutil.which("podman"):
        remedy = "Install it; on Debian and Ubuntu: `sudo apt-get install podman`."
        raise BakeryError("bakery runs containers with Podman, and podman is missing.", remedy)
    if not unified_cgroups() and not shutil.which("runc"):
        remedy = "Install it; on Debian and Ubuntu: `sudo apt-get install runc`."
        raise BakeryError("This machine has cgroups v1, which Podman runs only with runc, and runc is missing.", remedy)


def command(*arguments: str | Path) -> list[str]:
    """The words of a Podman command."""
    # crun refuses hybrid cgroups.
    runtime = [] if unified_cgroups() else ["--runtime=runc"]
    return ["podman", *runtime, *map(str, arguments)]


def run(
    *arguments: str | Path,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float | None = None,
) -> process.Completed:
    """Run a Podman command to its end, as `process.run` does."""
    return process.run(command(*arguments), check=check, env=env, stdin=stdin, timeout=timeout)


@contextmanager
def scratch() -> Iterator[tuple[Path, dict[str, str]]]:
    """A temporary folder where Podman would make its own, and the environment in which Podman uses it.

    Podman leaves its own behind if it is interrupted, with gigabytes in it.
    """
    parent = os.environ.get("TMPDIR") or "/var/tmp"
    try:
        temporary = tempfile.TemporaryDirectory(prefix="bakery-", dir=parent)
    except OSError as error:
        cause = f"Podman needs a temporary folder, and none can be made in {parent}: {error.strerror}."
        raise BakeryError(cause, "Set TMPDIR to a folder that has room for the image.") from error
    with temporary as folder:
        yield Path(folder), {**os.environ, "TMPDIR": folder}


def limits() -> list[str]:
    """Options for limits that this machine allows. Podman's defaults fail where the hard limits are lower."""
    options = []
    for name, kind, most in (("nofile", resource.RLIMIT_NOFILE, 65536), ("nproc", resource.RLIMIT_NPROC, 16384)):
        hard = resource.getrlimit(kind)[1]
        value = most if hard == resource.RLIM_INFINITY else min(hard, most)
        options.append(f"--ulimit={name}={value}:{value}")
    return options
