"""`PYTHON compile_output build|install`: makes a tar file of what a build script installs, or installs such a file.

The task `bakery_compile` runs it, with a JSON object as its standard input. A fresh build is installed from its tar
file too, so it leaves the same files, modes and owners as one from the cache.
"""

from __future__ import annotations

import grp
import hashlib
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tarfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Iterator, Sequence

# These say how the network is reached, and so are no part of the key.
OF_THE_NETWORK = re.compile(r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|GIT_SSL_CAINFO")


class Refused(Exception):
    """The tar file is not fit to be installed."""


def of_file(path: str | Path) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            hashed.update(chunk)
    return hashed.hexdigest()


def is_inside(path: PurePosixPath, folders: Sequence[str]) -> bool:
    return any(PurePosixPath(folder) in (path, *path.parents) for folder in folders)


def copy_source(source: str, folder: Path) -> Path:
    """A copy to build in, so that no later task sees whether there was a build. Gives its top folder."""
    if os.path.isdir(source):
        subprocess.run(["cp", "-a", f"{source}/.", str(folder)], check=True)
        return folder
    folder.mkdir()
    if subprocess.run(["tar", "--no-same-owner", "-xf", source, "-C", str(folder)], stdout=sys.stderr).returncode:
        sys.exit(f"{source} is no tar file. Unpack it in an earlier task, and give `source` the folder.")
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def run_script(task: dict[str, Any], work: Path, stage: Path) -> None:
    top = copy_source(task["source"], work / "source")
    script = work / "script"
    script.write_text(task["script"], encoding="utf-8")
    script.chmod(0o755)
    env = {name: value for name, value in os.environ.items() if OF_THE_NETWORK.fullmatch(name)}
    env.update({"PATH": os.environ["PATH"], "HOME": str(work), **task["variables"], "DESTDIR": str(stage)})
    # Through its interpreter, since a hardened base mounts /var/tmp without the right to run programs.
    first_line = task["script"].partition("\n")[0]
    interpreter = first_line[2:].split(None, 1) if first_line.startswith("#!") else ["sh", "-e"]
    argv = [*(word.strip() for word in interpreter), str(script)]
    code = subprocess.run(argv, cwd=top, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode
    if code:
        sys.exit(f"The build script ended with exit code {code}.")


def staged(stage: Path, installs: Sequence[str]) -> list[Path]:
    """What the script has put under DESTDIR, each folder before its contents."""
    found = []
    for folder, folders, names in os.walk(stage):
        found += [Path(folder, name) for name in folders + names]
    kept = []
    for path in sorted(found):
        place = PurePosixPath("/", path.relative_to(stage))
        if is_inside(place, installs):
            kept.append(path)
        elif path.is_symlink() or not path.is_dir():
            sys.exit(f"The build script made {place}, which is outside `installs`. Add its folder there.")
    for wanted in installs:
        if not os.path.lexists(f"{stage}{wanted}"):
            sys.exit(f'The build script made no "$DESTDIR"{wanted}. It must install under DESTDIR, and not in place.')
    return kept


def is_program(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def linked_libraries(paths: Sequence[Path]) -> Iterator[str]:
    """The builder's libraries that these files link to directly. They catch one that `uses` should have named."""
    own = {path.name for path in paths}
    for path in filter(is_program, paths):
        described = subprocess.run(["readelf", "-d", str(path)], capture_output=True, errors="replace").stdout
        needed = set(re.findall(r"\(NEEDED\).*\[(.+)\]", described)) - own
        if needed:
            loaded = subprocess.run(["ldd", str(path)], capture_output=True, errors="replace").stdout
            yield from (place for name, place in re.findall(r"(\S+) => (/\S+)", loaded) if name in needed)


def build(task: dict[str, Any]) -> dict[str, Any]:
    """Run the script, and pack what it installs."""
    work = Path(task["folder"], "work")
    stage = work / "stage"
    stage.mkdir(parents=True)
    run_script(task, work, stage)
    paths = staged(stage, task["installs"])
    # Level 0 only stores, which is quicker for a file that stays on the builder.
    with tarfile.open(task["archive"], "w:gz", compresslevel=1 if task["is_for_the_cache"] else 0) as archive:
        for path in paths:
            archive.add(path, str(path.relative_to(stage)), recursive=False)
    libraries = {place for place in linked_libraries(paths) if not is_inside(PurePosixPath(place), [str(work)])}
    shutil.rmtree(work)
    return {"sha256": of_file(task["archive"]), "links_to": {place: of_file(place) for place in sorted(libraries)}}


def require_harmless(members: Sequence[tarfile.TarInfo], installs: Sequence[str]) -> None:
    """Refuse a member that would be written outside the folders, be it by its name or through a link."""
    seen: dict[PurePosixPath, tarfile.TarInfo] = {}
    no_folders = {PurePosixPath("/", member.name) for member in members if not member.isdir()}
    for member in members:
        place = PurePosixPath("/", member.name)
        if ".." in place.parts or not is_inside(place, installs):
            raise Refused(f"{member.name!r} is outside {', '.join(installs)}")
        if place in seen or not no_folders.isdisjoint(place.parents):
            raise Refused(f"{member.name!r} would be written through a link, or twice")
        if member.islnk():
            original = seen.get(PurePosixPath("/", member.linkname))
            if original is None or not original.isreg():
                raise Refused(f"{member.name!r} is a hard link to a file that is not its own")
        elif not (member.isreg() or member.isdir() or member.issym()):
            raise Refused(f"{member.name!r} is no file, folder or link")
        seen[place] = member


def owner_of(member: tarfile.TarInfo) -> tuple[int, int]:
    """By name if the builder knows it, since another base may number its users differently."""
    user, group = member.uid, member.gid
    with suppress(KeyError):
        user = pwd.getpwnam(member.uname).pw_uid
    with suppress(KeyError):
        group = grp.getgrnam(member.gname).gr_gid
    return user, group


def remove(place: Path) -> None:
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)


def write(archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
    """Install one member. A folder that exists keeps its mode and its owner."""
    place = Path("/", member.name)
    if member.isdir() and place.is_dir():
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    place.unlink(missing_ok=True)
    if member.isdir():
        place.mkdir()
    elif member.issym():
        place.symlink_to(member.linkname)
    elif member.islnk():
        os.link(Path("/", member.linkname), place)
    else:
        content = archive.extractfile(member)
        assert content
        with place.open("xb") as file:
            shutil.copyfileobj(content, file, 1 << 20)
    os.chown(place, *owner_of(member), follow_symlinks=False)
    if not member.issym():
        place.chmod(member.mode)  # after chown, which clears the set-user-id bit
        os.utime(place, (member.mtime, member.mtime))


def members_of(task: dict[str, Any]) -> list[tarfile.TarInfo]:
    """The members of a tar file that is whole, and writes only where it may."""
    if of_file(task["archive"]) != task["sha256"]:
        raise Refused("its sha256 is not the one that was stored")
    try:
        with tarfile.open(task["archive"], "r:gz") as archive:
            members = archive.getmembers()
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise Refused("it is no tar file") from error
    require_harmless(members, task["installs"])
    places = {str(PurePosixPath("/", member.name)) for member in members}
    for wanted in task["installs"]:
        if wanted not in places:
            raise Refused(f"it lacks {wanted}")
    return members


def install(task: dict[str, Any]) -> dict[str, Any]:
    """Install the tar file, or change nothing and say why not."""
    for place, sha256 in task["links_to"].items():
        if not os.path.isfile(place) or of_file(place) != sha256:
            return {"other_library": place}
    try:
        members = members_of(task)
    except Refused as refusal:
        return {"refused": str(refusal)}
    if task["replace"]:
        for folder in task["installs"]:
            remove(Path(folder))
    with tarfile.open(task["archive"], "r:gz") as archive:
        # Links come last, so that no link that is there already can lead a file through one of them.
        for member in sorted(members, key=tarfile.TarInfo.issym):
            write(archive, member)
    return {}


def main() -> None:
    os.umask(0o022)
    action = {"build": build, "install": install}[sys.argv[1]]
    try:
        print(json.dumps(action(json.load(sys.stdin))))
    except OSError as error:
        sys.exit(f"The {sys.argv[1]} failed: {error}")


if __name__ == "__main__":
    main()
