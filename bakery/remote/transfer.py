"""Files to and from nodes."""

import asyncio
import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bakery import remote
from bakery.core import process, progress
from bakery.core.errors import BadInput, BakeryError
from bakery.remote.fleet import Fleet, Outcome
from bakery.remote.node import Node
from bakery.remote.ssh import Host

_PUSHES_AT_ONCE = 16


def _from_home(path: str) -> str:
    """The path without a leading ~. A node's commands start in the home folder, and expand no ~ in a quoted path."""
    return re.sub(r"^~(/+|$)", "", path) or "."


def _login(host: Host) -> list[str]:
    """The `ssh` command without its address, which rsync adds itself."""
    return ["ssh", *host.flags(), "-l", host.user]


@dataclass(frozen=True)
class _Push:
    """What is sent where, and the commands that can send it."""

    source: Path
    target: str
    exclude: Sequence[str]
    delete: bool

    def send(self, node: Node, node_has_rsync: bool) -> Outcome:
        host = node.require_host()
        if node_has_rsync and process.find("rsync"):
            argv = self._by_rsync(host)
        elif self.delete:
            return Outcome(node, None, problem="needs rsync at both ends for --delete")
        elif self.source.is_dir():
            argv = self._folder_by_tar(host)
        else:
            argv = self._file_by_cat(host)
        done = process.run(argv, check=False)
        return Outcome(node, done.returncode, done.stdout, done.stderr)

    def _by_rsync(self, host: Host) -> list[str]:
        options = ["-rlpt", "--protect-args"]
        options += [f"--exclude={pattern}" for pattern in self.exclude]
        if self.delete:
            options.append("--delete")
        # rsync splits its -e at spaces, and knows quotes but no backslash.
        login = " ".join("'" + word.replace("'", "''") + "'" for word in _login(host))
        source = f"{self.source}/" if self.source.is_dir() else str(self.source)
        return ["rsync", *options, "-e", login, source, f"{host.address}:{self.target}"]

    def _folder_by_tar(self, host: Host) -> list[str]:
        excludes = [f"--exclude={pattern.rstrip('/')}" for pattern in self.exclude]
        pack = ["tar", "-c", *excludes, "-C", str(self.source), "."]
        unpack = [*_login(host), host.address, f"tar -x --no-overwrite-dir -C {shlex.quote(self.target)}"]
        return ["bash", "-o", "pipefail", "-c", f"{shlex.join(pack)} | {shlex.join(unpack)}"]

    def _file_by_cat(self, host: Host) -> list[str]:
        target = shlex.quote(self.target)
        mode = self.source.stat().st_mode & 0o777
        write = [*_login(host), host.address, f"cat >{target} && chmod {mode:o} -- {target}"]
        return ["sh", "-c", f"{shlex.join(write)} <{shlex.quote(str(self.source))}"]


def push(fleet: Fleet, nodes: list[Node], source: Path, target: str, exclude: Sequence[str], delete: bool) -> None:
    """Send a folder's contents into the folder `target`. A file becomes `target`, or goes into it if that ends in /."""
    if not source.exists():
        raise BadInput(f"{source} does not exist.", "Check the path.")
    source = source.absolute()
    path = _from_home(target)
    if source.is_file() and (path.endswith("/") or path == "."):
        path = posixpath.join(path, source.name)
    if delete and posixpath.normpath(path) in (".", "/"):
        raise BadInput(f"--delete would empty {target}, with the nodes' SSH keys.", "Name a folder inside it.")

    folder = path if source.is_dir() else posixpath.dirname(path)
    prepare = f"mkdir -p -- {shlex.quote(folder or '.')} && {{ command -v rsync || true; }}"
    preparations = remote.require(fleet.run(dict.fromkeys(nodes, prepare)), "The push")
    have_rsync = [bool(outcome.stdout.strip()) for outcome in preparations]
    with ThreadPoolExecutor(_PUSHES_AT_ONCE) as pool:
        outcomes = list(pool.map(_Push(source, path, exclude, delete).send, nodes, have_rsync))
    remote.require(outcomes, "The push")


def pull(fleet: Fleet, nodes: list[Node], pattern: str, target: Path, required: bool = True) -> list[Path]:
    """Fetch what matches into `target/rank-N/`, keeping the paths below the pattern's last plain folder."""
    pattern = _from_home(pattern).rstrip("/") or "/"

    async def fetch(node: Node) -> list[Path]:
        fetched = await _fetch(fleet, node, pattern, target / f"rank-{node.rank}")
        if required and not fetched:
            progress.warn(f"Nothing matches {pattern} on {node}.")
        return fetched

    async def fetch_all() -> list[list[Path] | BaseException]:
        # One node's failure must not cost the files of the others.
        return await asyncio.gather(*map(fetch, nodes), return_exceptions=True)

    paths = []
    for result in fleet.wait(fetch_all()):
        if isinstance(result, BaseException):
            raise result
        paths += result
    if required and not paths:
        raise BakeryError(f"Nothing matches {pattern} on any node.", "Quote the pattern, so that your shell leaves it.")
    return paths


async def _fetch(fleet: Fleet, node: Node, pattern: str, folder: Path) -> list[Path]:
    import asyncssh

    before_wildcard = re.split(r"[*?\[]", pattern)[0]
    plain_folder = posixpath.dirname(before_wildcard) or "."
    fetched = []
    try:
        connection = await fleet.connection(node)
        async with connection.start_sftp_client() as sftp:
            for match in await sftp.glob(pattern, error_handler=lambda error: None):
                name = posixpath.relpath(os.fsdecode(match), plain_folder)
                if ".." in name.split("/"):  # it would land outside the folder
                    continue
                path = folder / name
                path.parent.mkdir(parents=True, exist_ok=True)
                await sftp.get(match, path.parent, recurse=True, preserve=True, follow_symlinks=True)
                fetched.append(path)
    except (asyncssh.Error, BakeryError) as error:
        raise BakeryError(f"The pull failed on {node}: {error}") from error
    return fetched
