"""Images in tar files: writing an OCI archive, and loading one of those or of Docker's."""

import hashlib
import json
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from bakery.containers import podman, stored
from bakery.containers.stored import StoredImage
from bakery.core import files, interrupts, process, progress
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings

_PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"
_HOW_TO_MAKE = "Make it with `bakery container --out`, `podman save` or `docker save`, and copy it whole."


@dataclass(frozen=True)
class Contents:
    """What an archive's index says about its one image."""

    transport: str  # Podman's name for the format
    image_id: str | None  # None if the image has several platforms, from which Podman chooses
    digest: str | None  # Docker's format has none


def write(name: str, file: Path) -> str:
    """Write an image as an OCI archive, which keeps `name`. Gives the image's digest there.

    The layers are not compressed, so this runs at the disk's speed and the image keeps its digest.
    """
    with podman.scratch() as (folder, env):
        layout = folder / "layout"
        podman.run("save", "--quiet", "--format=oci-dir", "--uncompressed", f"--output={layout}", name, env=env)
        digest = _correct_layer_types(layout)
        with tarfile.TarFile(file, "w", copybufsize=files.MIB) as archive:
            for path in sorted(layout.iterdir()):
                archive.add(path, path.name, filter=_of_root)
    return digest


def _correct_layer_types(layout: Path) -> str:
    """Have the manifest say that the layers are plain, and give its digest.

    Once an image has been pulled, Podman writes the same plain layers, but calls them what the registry's were.
    """
    index = json.loads((layout / "index.json").read_bytes())
    [entry] = index["manifests"]
    written = _blob(layout, entry["digest"])
    manifest = json.loads(written.read_bytes())
    if all(layer["mediaType"] == _PLAIN_LAYER for layer in manifest["layers"]):
        return str(entry["digest"])
    for layer in manifest["layers"]:
        layer["mediaType"] = _PLAIN_LAYER
    content = json.dumps(manifest).encode()
    entry |= {"digest": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}
    written.unlink()
    _blob(layout, entry["digest"]).write_bytes(content)
    (layout / "index.json").write_text(json.dumps(index))
    return str(entry["digest"])


def _blob(layout: Path, digest: str) -> Path:
    return layout.joinpath("blobs", *digest.split(":"))


def _of_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def contents(file: Path) -> Contents:
    """Read an archive's index. This tells the format, whatever the file is called."""
    try:
        with tarfile.open(file) as archive:
            members = {str(PurePosixPath(member.name)): member for member in archive}
            # Docker writes both indexes since its version 25, and only its own names a single platform.
            if "manifest.json" in members:
                return _of_docker(file, _document(archive, members["manifest.json"]))
            if "index.json" in members:
                entry = _only(file, _document(archive, members["index.json"])["manifests"])
                manifest = _document(archive, members[f"blobs/{entry['digest'].replace(':', '/')}"])
                return _of_oci(entry, manifest)
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror or error}.", "Check the path.") from error
    except (tarfile.TarError, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{file} is not an image's archive, or is damaged or cut short.", _HOW_TO_MAKE) from error
    cause = f"{file} is a tar file, but no image's archive: it has neither index.json nor manifest.json."
    raise BadInput(cause, f"{_HOW_TO_MAKE} `podman import` makes an image of what `export` wrote.")


def _document(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Any:
    opened = archive.extractfile(member)
    if opened is None:
        raise ValueError(f"{member.name} is not a file")
    files.require_at_most(files.LARGEST_DOCUMENT, member.size, f"{member.name} in {archive.name!s}")
    return json.load(opened)


def _only(file: Path, entries: list[Json]) -> Json:
    """The entry of the archive's image. An OCI index has one for each of its names."""
    images = {entry.get("digest") or entry["Config"] for entry in entries}
    if len(images) != 1:
        raise BadInput(f"{file} holds {len(images)} images.", "Save one alone, or `podman load` them and name one.")
    return entries[0]


def _of_docker(file: Path, entries: list[Json]) -> Contents:
    configuration = PurePosixPath(_only(file, entries)["Config"])
    return Contents("docker-archive", configuration.stem.removeprefix("sha256:"), None)


def _of_oci(entry: Json, manifest: Json) -> Contents:
    if "config" not in manifest:
        return Contents("oci-archive", None, entry["digest"])
    return Contents("oci-archive", manifest["config"]["digest"].removeprefix("sha256:"), entry["digest"])


@contextmanager
def loaded(file: Path, settings: Settings) -> Iterator[StoredImage]:
    """An archive's image in Podman's store, which is afterwards as it was."""
    found = contents(file)

    def announce_wait() -> None:
        progress.note(f"Waiting for another command that uses the image in {file}.")

    # Otherwise the command that loaded the image could remove it from under one that found it there.
    key = hashlib.sha256(str(found.image_id or found.digest).encode()).hexdigest()
    with files.locked(settings.home / "locks" / f"image-{key}", announce_wait):
        known_ids = stored.ids()
        if found.image_id in known_ids:
            yield stored.read(found.image_id)
            return
        image_id = None
        try:
            with progress.step(f"Loading {file}"):
                image_id = _load(file, found.transport)
            yield stored.read(image_id)
        finally:
            if image_id and image_id not in known_ids:
                with interrupts.shielded():
                    podman.run("rmi", "--no-prune", image_id, check=False)


def _load(file: Path, transport: str) -> str:
    """Load an image without its name, which may be that of one of the user's own. Gives its id."""
    owners = stored.ids_by_name()
    with podman.scratch() as (folder, env):
        # Podman would take a colon in the file's own path for the start of an image's name.
        link = folder / "image.tar"
        link.symlink_to(file.absolute())
        done = podman.run("pull", "--quiet", f"{transport}:{link}", check=False, env=env)
    if done.returncode:
        remedy = "Correct what Podman names. If the file is damaged, make or copy it again."
        raise BakeryError(f"Podman cannot load {file}.", remedy, process.tail(done.stderr))
    image_id = done.stdout.split()[-1]
    with interrupts.shielded():
        for name in stored.read(image_id).names:
            if name in owners:
                podman.run("tag", owners[name], name)
            else:
                podman.run("untag", image_id, name)
    return image_id
