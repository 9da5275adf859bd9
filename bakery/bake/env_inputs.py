"""The lists from which the helper `conda-env` installs an env, and the repositories that only this machine reaches."""

import re
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from bakery.bake.freeze_envs import upload_name
from bakery.bake.spec import PinnedEnvironment
from bakery.core import download, process, progress
from bakery.recipe.lock.packages import CondaPackage, local_pip_file

_ON_THE_BUILDER = "file:///var/tmp/bakery"
# The builder has neither this machine's folders nor its SSH keys.
_PRIVATE_CHECKOUT = re.compile(r"git\+(?P<repository>(?:file|ssh)://\S+)@(?P<commit>[0-9a-f]{40,})")


def lists(archive: tarfile.TarFile, environment: PinnedEnvironment) -> dict[str, list[str]]:
    """The lines of each list, by the ending of its name. Repositories are added to the archive."""
    conda = [_conda_line(CondaPackage.parse(line)) for line in environment.conda]
    found = {"conda": ["@EXPLICIT", *conda]}
    # pip refuses a file that mixes packages with hashes and checkouts, which have none.
    hashed = [_pip_line(pin) for pin in environment.pip if " --hash=" in pin]
    checkouts = [_with_repository(archive, pin) for pin in environment.pip if " --hash=" not in pin]
    if hashed:
        found["pip"] = [*environment.pip_options, *hashed]
    if checkouts:
        found["checkouts"] = [*environment.pip_options, *checkouts]
    if environment.compiled:
        found["compiled"] = list(environment.compiled)
    return found


def _uploaded(path: Path, sha256: str) -> str:
    return f"{_ON_THE_BUILDER}/archives/{quote(upload_name(path.name, sha256), safe='/+!')}"


def _conda_line(package: CondaPackage) -> str:
    path = download.local_path(package.path)
    return f"{_uploaded(path, package.sha256) if path else package.url}#sha256:{package.sha256}"


def _pip_line(pin: str) -> str:
    if local := local_pip_file(pin):
        return re.sub(r"file:\S+", lambda _: _uploaded(*local), pin, count=1)
    return pin


def _with_repository(archive: tarfile.TarFile, pin: str) -> str:
    """The pin of a checkout. The commit is the hash of its content, so a clone that is made only now cannot differ."""
    found = _PRIVATE_CHECKOUT.search(pin)
    if found is None:
        return pin
    name = PurePosixPath("repositories", found["commit"])
    if f"bakery/{name}" not in archive.getnames():
        with tempfile.TemporaryDirectory() as clone:
            argv = [process.find("git") or "git", "clone", "--quiet", "--mirror", found["repository"], clone]
            if not process.find("git") or process.run(argv, check=False).returncode:
                progress.warn(f"This machine cannot clone {found['repository']}, so the builder has to reach it.")
                return pin
            archive.add(clone, f"bakery/{name}", filter=_owned_by_root)
    return pin.replace(found["repository"], f"{_ON_THE_BUILDER}/{name}")


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """git refuses another user's repository."""
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member
