"""Files to and from nodes."""

import asyncio
import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bakery import remote
from bakery.core import process, progress
from bakery.core.errors import BadInput, BakeryError
from bakery.remote.fleet import Fleet, Outcome
from bakery.remote.node import Node


def _from_home(path: str) -> str:
    """Both ends start in the home folder, and neither expands ~ in a quoted path."""
    return re.sub(r"^~(/+|$)", "", path) or "."


def push(fleet: Fleet, nodes: list[Node], source: Path, target: str, exclude: Sequence[str], delete: bool) -> None:
    """A folder's contents go into the folder `target`; so does a file, if `target` ends in /."""
    if not source.exists():
        raise BadInput(f"{source} does not exist.", "Check the path.")
    path, source = _from_home(target), source.absolute()
    if source.is_file() and (path.endswith("/") or path == "."):
        path = posixpath.join(path, source.name)
    if delete and posixpath.normpath(path) in (".", "/"):
        raise BadInput(f"--delete would empty {target}, with the nodes' SSH keys.", "Name a folder inside it.")
    folder = path if source.is_dir() else posixpath.dirname(path) or "."
    prepare = f"mkdir -p -- {shlex.quote(folder)} && {{ command -v rsync || true; }}"
    excludes = [f"--exclude={pattern}" for pattern in exclude]

    def send(prepared: Outcome) -> Outcome:
        host = prepared.node.require_host()
        login = ["ssh", *host.flags(), "-l", host.user]
        if prepared.stdout.strip() and process.find("rsync"):
            # rsync splits its -e at spaces, and knows quotes but no backslash.
            shell = " ".join("'" + word.replace("'", "''") + "'" for word in login)
            options = ["-rlpt", "--protect-args", *excludes, *["--delete"] * delete, "-e", shell]
            argv = ["rsync", *options, f"{source}{'/' * source.is_dir()}", f"{host.address}:{path}"]
        elif delete:
            return Outcome(prepared.node, None, problem="needs rsync at both ends for --delete")
        elif source.is_dir():
            pack = shlex.join(["tar", "-c", *(pattern.rstrip("/") for pattern in excludes), "-C", str(source), "."])
            unpack = shlex.join([*login, host.address, f"tar -x --no-overwrite-dir -C {shlex.quote(path)}"])
            argv = ["bash", "-o", "pipefail", "-c", f"{pack} | {unpack}"]
        else:
            write = f"cat >{shlex.quote(path)} && chmod {source.stat().st_mode & 0o777:o} -- {shlex.quote(path)}"
            argv = ["sh", "-c", f"{shlex.join([*login, host.address, write])} <{shlex.quote(str(source))}"]
        done = process.run(argv, check=False)
        return Outcome(prepared.node, done.returncode, done.stdout, done.stderr)

    ready = remote.require(fleet.run(dict.fromkeys(nodes, prepare)), "The push")
    with ThreadPoolExecutor(16) as pool:
        remote.require(list(pool.map(send, ready)), "The push")


def pull(fleet: Fleet, nodes: list[Node], pattern: str, target: Path, required: bool = True) -> list[Path]:
    """Into `target/rank-N/`, with the paths below the pattern's last plain folder."""
    import asyncssh

    pattern = _from_home(pattern).rstrip("/") or "/"
    stem = posixpath.dirname(re.split(r"[*?\[]", pattern)[0]) or "."

    async def fetch(node: Node) -> list[Path]:
        try:
            async with (await fleet.connection(node)).start_sftp_client() as sftp:
                fetched = []
                for match in await sftp.glob(pattern, error_handler=lambda error: None):
                    name = posixpath.relpath(os.fsdecode(match), stem)
                    if ".." in name.split("/"):
                        continue
                    path = target / f"rank-{node.rank}" / name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    await sftp.get(match, path.parent, recurse=True, preserve=True, follow_symlinks=True)
                    fetched.append(path)
        except (asyncssh.Error, BakeryError) as error:
            raise BakeryError(f"The pull failed on {node}: {error}") from error
        if required and not fetched:
            progress.warn(f"Nothing matches {pattern} on {node}.")
        return fetched

    async def fetch_all() -> list[list[Path] | BaseException]:
        return await asyncio.gather(*map(fetch, nodes), return_exceptions=True)

    # One node's failure must not cost the files of the others.
    results = fleet.wait(fetch_all())
    for result in results:
        if isinstance(result, BaseException):
            raise result
    paths = [path for result in results if isinstance(result, list) for path in result]
    if required and not paths:
        raise BakeryError(f"Nothing matches {pattern} on any node.", "Quote the pattern, so that your shell leaves it.")
    return paths
