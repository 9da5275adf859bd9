"""An image's layers under another configuration.

Neither `podman commit` nor a Containerfile can drop a variable and take any text as a value on every release of Podman.
So this writes the OCI documents itself. Their archive needs no layers, since Podman reuses those that it has.
"""

import hashlib
import io
import json
import tarfile
import tempfile

from bakery.containers import podman
from bakery.containers.unnamed import UnnamedImages
from bakery.core.files import Json

_TYPES = "application/vnd.oci.image"


def copy(image_id: str, config: Json, made_by: str, unnamed: UnnamedImages) -> str:
    """Add to `unnamed` an image with this one's layers and `config`, and give its id. `made_by` names the top layer."""
    described = json.loads(podman.run("image", "inspect", image_id).stdout)[0]
    layers = described["RootFS"]["Layers"]
    *earlier, last = described["History"]
    configuration = {
        "created": described["Created"],
        "architecture": described["Architecture"],
        "os": described["Os"],
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": layers},
        "history": [*earlier, {"created": last["created"], "created_by": made_by}],
    }
    members: dict[str, bytes] = {}
    manifest: Json = {
        "schemaVersion": 2,
        "mediaType": f"{_TYPES}.manifest.v1+json",
        "config": _add_blob(members, "config", configuration),
        "layers": [
            {"mediaType": f"{_TYPES}.layer.v1.tar", "digest": digest, "size": size}
            for digest, size in zip(layers, _layer_sizes(image_id, described["History"]), strict=True)
        ],
    }
    index = {"schemaVersion": 2, "manifests": [_add_blob(members, "manifest", manifest)]}
    members["index.json"] = json.dumps(index).encode()
    members["oci-layout"] = json.dumps({"imageLayoutVersion": "1.0.0"}).encode()
    new_id = str(manifest["config"]["digest"]).removeprefix("sha256:")
    unnamed.expect(new_id)
    _load(members)
    return new_id


def _layer_sizes(image_id: str, history: list[Json]) -> list[int]:
    """The sizes of the uncompressed layers, the lowest first."""
    newest_first = json.loads(podman.run("history", "--format=json", image_id).stdout)
    entries = zip(history, reversed(newest_first), strict=True)
    return [listed["size"] for entry, listed in entries if not entry.get("empty_layer")]


def _add_blob(members: dict[str, bytes], kind: str, document: Json) -> Json:
    """Add a document to the archive's members, and give its descriptor."""
    content = json.dumps(document).encode()
    digest = hashlib.sha256(content).hexdigest()
    members[f"blobs/sha256/{digest}"] = content
    return {"mediaType": f"{_TYPES}.{kind}.v1+json", "digest": f"sha256:{digest}", "size": len(content)}


def _load(members: dict[str, bytes]) -> None:
    with tempfile.NamedTemporaryFile(prefix="bakery-", suffix=".tar") as file:
        with tarfile.open(file.name, "w") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        podman.run("load", "--quiet", f"--input={file.name}")
