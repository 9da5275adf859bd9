"""The tar file that a builder unpacks to /var/tmp/bakery before Ansible starts: helpers, pins and uploads."""

import io
import tarfile
from pathlib import Path, PurePosixPath

from bakery.bake import env_inputs, head_start
from bakery.bake.spec import BuildSpec, Download, PinnedEnvironment
from bakery.core.frozen import BigFiles, FrozenTree
from bakery.recipe.lock.packages import CondaPackage

_HELPERS = PurePosixPath("files/bin")  # in the role `prepare`


def write(path: Path, spec: BuildSpec, big_files: BigFiles, manifest_draft: str) -> None:
    """Write the tar file from a BuildSpec."""
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        _add_helpers(archive, spec)
        _add_text(archive, "packager", f"{spec.variables.derived['bakery_packager']}\n")
        _add_text(archive, "manifest.json", manifest_draft)
        if any(role.kind == "before" for role in spec.roles):
            _add_text(archive, "prefetch-later", "")  # the downloads may need those roles' proxy or certificate
        if head_start.may_refresh_package_lists(spec):
            _add_text(archive, "refresh-early", "")
        for index, upload in enumerate(spec.uploads):
            _add_tree(archive, f"files/{index}", upload.files, big_files)
        for name, download in spec.downloads.items():
            _add_download(archive, name, download, big_files)
        for name, environment in spec.environments.items():
            _add_environment(archive, name, environment)


def _add_helpers(archive: tarfile.TarFile, spec: BuildSpec) -> None:
    prepare = next(role for role in spec.roles if role.kind == "shipped" and role.name == "prepare")
    for file in prepare.files:
        path = PurePosixPath(file.name)
        if path.parent == _HELPERS:
            _add_text(archive, f"bin/{path.stem}", file.read().decode(), 0o755)  # a command, so without `.sh`


def _add_download(archive: tarfile.TarFile, name: str, download: Download, big_files: BigFiles) -> None:
    """The helper `fetch` reads the address and the checksum, and finds a local file already in place."""
    expected = "signed" if download.signed else download.sha256
    if expected:
        _add_text(archive, f"downloads/{name}", f"{download.url.removeprefix('file:')}\n{expected}\n", 0o600)
    if download.file:
        _add_tree(archive, f"archives/{name}", (download.file,), big_files)


def _add_environment(archive: tarfile.TarFile, name: str, environment: PinnedEnvironment) -> None:
    if name == "micromamba":  # it installs the other environments, so it is a plain download
        tool = next(package for package in map(CondaPackage.parse, environment.conda) if package.name == name)
        _add_text(archive, f"downloads/{name}", f"{tool.url}\n{tool.sha256}\n")
        return
    for ending, lines in env_inputs.lists(archive, environment).items():
        _add_text(archive, f"packages/{name}.{ending}", "\n".join([*lines, ""]), 0o600)


def _add_text(archive: tarfile.TarFile, name: str, text: str, mode: int = 0o644) -> None:
    content = text.encode()
    member = tarfile.TarInfo(f"bakery/{name}")
    member.size = len(content)
    member.mode = mode
    archive.addfile(member, io.BytesIO(content))


def _add_tree(archive: tarfile.TarFile, name: str, tree: FrozenTree, big_files: BigFiles) -> None:
    for file in tree:
        member = tarfile.TarInfo(str(PurePosixPath("bakery", name, file.name)))
        member.mode = file.mode
        if file.sha256:
            content, member.size = big_files.open(file)
            archive.addfile(member, content)
        elif file.link:
            member.type = tarfile.SYMTYPE
            member.linkname = file.link
            archive.addfile(member)
        else:
            member.type = tarfile.DIRTYPE
            archive.addfile(member)
