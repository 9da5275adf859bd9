"""Running `ansible-galaxy` and git. They install into a scratch folder, with the user's servers and credentials."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bakery.core import files, process, redact
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import secret_values
from bakery.recipe.galaxy.requirements import Requirement

_SECONDS = 1800
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# A hook of the user's repository has these set, and they would send every git command there.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# What ansible-galaxy says if the server answered, and does not have what was asked for.
_NO_SUCH_THING = re.compile(
    r"was not found|Failed to resolve the requested|does not appear to|HTTP Error 404"
    r"|git checkout \S+ failed|Failed to switch a cloned"
)
_ADVICE_ON_ITS_FLAGS = re.compile(r"--ignore-errors|^Hint: Pre-releases")


@dataclass(frozen=True)
class Client:
    """Each install goes into a new folder below `scratch`."""

    scratch: Path

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def install_roles(self, wanted: Sequence[Requirement]) -> Path:
        """Install roles without their dependencies, and give the folder that holds them."""
        entries = []
        for each in wanted:
            # Under `role`, and not `name`, the source is taken as it is and not split at a plus sign.
            scm = "git" if each.origin == "git" else None
            entries.append({"role": each.name, "src": _address(each), "scm": scm, "version": each.version})
        folder = self.new_folder()
        self._install("role", entries, folder, ["--no-deps"], wanted)
        return folder

    def install_collections(
        self, wanted: Sequence[Requirement], *, dependencies: bool = False, folder: Path | None = None
    ) -> dict[str, Path]:
        """Install collections, and give the folder of each. What `folder` holds already is kept if it fits."""
        folder = folder or self.new_folder()
        options = ["--no-cache"] if dependencies else ["--no-cache", "--no-deps"]
        self._install("collection", list(map(_collection_entry, wanted)), folder, options, wanted)
        manifests = sorted(folder.glob("ansible_collections/*/*/MANIFEST.json"))
        return {f"{path.parents[1].name}.{path.parent.name}": path.parent for path in manifests}

    def commit(self, wanted: Requirement) -> str:
        """The commit that a requirement's branch or tag is at now."""
        revision = wanted.version or "HEAD"
        refs = self.refs(wanted)
        for name in (f"refs/tags/{revision}", f"refs/heads/{revision.removeprefix('origin/')}", revision):
            if name in refs:
                return refs[name]
        if _COMMIT.fullmatch(revision.lower()):
            return revision.lower()
        cause = f"{wanted.where}: {wanted.public_source} has no branch or tag '{revision}'."
        raise BadInput(cause, "Correct `version`. For git it is a branch, a tag or a commit, and not a range.")

    def refs(self, wanted: Requirement) -> dict[str, str]:
        """The commit of each branch and tag of a requirement's repository."""
        argv = ["git", "ls-remote", "--", _address(wanted).partition("#")[0]]
        done = process.run(argv, check=False, env=self._environment(), timeout=_SECONDS)
        if done.returncode:
            remedy = "Check the address, the network and your access: git gets no chance to ask for a password."
            raise BakeryError(f"{wanted.where}: cannot fetch {wanted}.", remedy, redact.text(process.tail(done.stderr)))
        lines = (line.split("\t") for line in done.stdout.splitlines())
        # An annotated tag is listed twice, the second time with its commit.
        return {name.removesuffix("^{}"): commit for commit, name in lines}

    def _install(
        self, kind: str, entries: Sequence[object], folder: Path, options: list[str], wanted: Sequence[Requirement]
    ) -> None:
        listing = self.new_folder() / "requirements.yml"
        files.write_atomic(listing, json.dumps({f"{kind}s": entries}, ensure_ascii=False), 0o600)
        program = process.find("ansible-galaxy") or "ansible-galaxy"
        # It would count what is installed on this machine as done.
        only_here = dict.fromkeys(("ANSIBLE_ROLES_PATH", "ANSIBLE_COLLECTIONS_PATH"), str(folder))
        argv = [program, kind, "install", "-r", str(listing), "-p", str(folder), *options]
        done = process.run(argv, check=False, env=self._environment() | only_here, timeout=_SECONDS)
        if done.returncode:
            raise _failure(wanted, done.stderr)

    def _environment(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
        env |= dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_GALAXY_CACHE_DIR"), str(self.scratch))
        settings = int(env.get("GIT_CONFIG_COUNT") or 0)
        return env | {
            "LC_ALL": "C.UTF-8" if os.uname().sysname == "Linux" else "en_US.UTF-8",
            "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false",
            "ANSIBLE_LOG_PATH": os.devnull,  # the user's own log would get the addresses with their tokens
            "ANSIBLE_NOCOLOR": "true",
            "ANSIBLE_FORCE_COLOR": "false",
            "PYTHONWARNINGS": "ignore",
            "GIT_TERMINAL_PROMPT": "0",
            # The same commit must give the same bytes on every machine.
            "GIT_CONFIG_COUNT": str(settings + 1),
            f"GIT_CONFIG_KEY_{settings}": "core.autocrlf",
            f"GIT_CONFIG_VALUE_{settings}": "false",
        }


@contextmanager
def client() -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        yield Client(Path(scratch).resolve())


def _address(wanted: Requirement) -> str:
    """The source as another program needs it: with its secrets, and with a path made absolute."""
    if wanted.origin == "path":
        return str(wanted.path)
    if wanted.origin == "git" and not re.search(r":|^\$", wanted.source):
        return f"file://{wanted.path}"
    values = secret_values.require(secret_values.referenced([wanted.source]), f"{wanted.where}: {wanted}")
    secret_values.require_fit_for_addresses([wanted.source], values)
    return secret_values.REFERENCE.sub(lambda found: values[found[1]], wanted.source)


def _collection_entry(wanted: Requirement) -> files.Json:
    entry: files.Json = {"version": wanted.version or "*"}
    if wanted.origin == "path":  # ansible-galaxy tells an archive, a collection and a folder of them apart
        return entry | {"name": _address(wanted)}
    if wanted.origin != "galaxy":
        return entry | {"name": _address(wanted), "type": wanted.origin}
    if wanted.source:
        entry["source"] = _address(wanted)
    if wanted.signatures:
        entry["signatures"] = wanted.signatures
    return entry | {"name": wanted.name}


def _failure(wanted: Sequence[Requirement], output: str) -> BakeryError:
    blamed = [each for each in wanted if each.name and f"- {each.name} was NOT installed" in output] or wanted
    cause = f"{blamed[0].where}: ansible-galaxy cannot install {blamed[0]}."
    if len(blamed) > 1:
        cause = f"ansible-galaxy cannot install the {wanted[0].kind}s of `galaxy`."
    lines = [line for line in output.splitlines() if line.strip() and not _ADVICE_ON_ITS_FLAGS.search(line)]
    details = redact.text(process.tail("\n".join(lines)))
    if "does not appear to have a meta/main.yml" in output:
        return BadInput(cause, "Add a meta/main.yml at the role's top. `dependencies: []` in it will do.", details)
    if "was not found" in output and blamed[0].is_a_dependency:
        remedy = "List it in that file with its `src`: a git address, an archive, or the path of a role of your own."
        return BadInput(cause, remedy, details)
    if _NO_SUCH_THING.search(output):
        return BadInput(cause, "Correct the name, the address or the version.", details)
    return BakeryError(cause, "Check the address, the network and your access to the server.", details)
