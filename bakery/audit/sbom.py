"""A manifest as a CycloneDX bill of materials."""

import json
import uuid
from collections.abc import Iterator

from cyclonedx.model import HashAlgorithm, HashType
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from cyclonedx.schema.schema import SchemaVersion1Dot6
from packageurl import PackageURL

from bakery.audit import downloads, sbom_packages
from bakery.audit.downloads import LockedDownload
from bakery.audit.sbom_packages import properties
from bakery.catalog import tables
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry.container_manifest import ContainerManifest
from bakery.registry.manifest import Distribution, Manifest


def cyclonedx(manifest: Manifest | ContainerManifest) -> Json:
    """The image's bill of materials, which is the same document each time."""
    distribution = _distribution(manifest)
    fetched = downloads.of(manifest)
    try:
        parts = [
            *sbom_packages.components(manifest.packages, distribution),
            *(_download(download) for download in fetched),
            *_other_components(manifest, fetched),
        ]
    except ValueError as error:  # how PackageURL refuses a package, such as one without a name
        cause = f"The manifest of {manifest.name} is damaged: {error}"
        raise BakeryError(cause, "Restore it from a backup.") from None
    if isinstance(manifest, ContainerManifest):
        kind = ComponentType.CONTAINER
        identifier = manifest.id
        facts = properties(image_id=manifest.id, fingerprint=manifest.fingerprint)
    else:
        kind = ComponentType.PLATFORM
        identifier = manifest.ami_id
        facts = properties(ami_id=manifest.ami_id, region=manifest.region, fingerprint=manifest.fingerprint)
    if manifest.packages.is_partial:
        facts += properties(inventory="partial")
    for path in manifest.packages.unreadable:
        facts += properties(unreadable=path)
    image = Component(
        type=kind, name=manifest.recipe, version=manifest.version, bom_ref=manifest.name, properties=facts
    )
    bom = Bom(serial_number=uuid.uuid5(uuid.NAMESPACE_URL, identifier))
    bom.metadata.component = image
    bom.metadata.timestamp = times.parse_instant(manifest.created)
    baked_by = manifest.plain()["client"].get("bakery")
    bom.metadata.tools.components.add(Component(name="bakery", version=baked_by, bom_ref="bakery"))
    document: Json = json.loads(JsonV1Dot6(bom).output_as_string())
    document |= _listing(manifest.name, parts)
    if manifest.packages.is_partial or manifest.packages.unreadable:
        # The library has no model of compositions. No image is called complete, since only some kinds are listed.
        document["compositions"] = [{"aggregate": "incomplete", "assemblies": [manifest.name]}]
    return document


def _listing(image: str, parts: list[Component]) -> Json:
    """The document's components, one for each reference, and the image's dependency on them.

    A `Bom` would take time by the square of their number, which is a quarter of a minute for 5,000.
    """
    by_reference = {str(part.bom_ref): part for part in parts}
    references = sorted(by_reference)
    components = [json.loads(by_reference[each].as_json(SchemaVersion1Dot6)) for each in references]  # type: ignore[attr-defined]
    return {
        "components": sorted(components, key=lambda component: (component["type"], component["name"])),
        "dependencies": [{"ref": image, "dependsOn": references}, *({"ref": each} for each in references)],
    }


def _distribution(manifest: Manifest | ContainerManifest) -> Distribution:
    """The image's operating system. An older manifest has only its name in the catalog."""
    if manifest.distribution:
        return manifest.distribution
    system = tables.load().systems.get(manifest.os)
    if system is None:
        return Distribution(id=manifest.os, version="unknown", packager="unknown")
    return Distribution(id=system.release[0], version=system.release[1], packager=system.packager)


def _download(download: LockedDownload) -> Component:
    qualifiers = {"checksum": f"sha256:{download.sha256}"}
    if download.source.startswith(("https:", "http:")):
        qualifiers["download_url"] = download.source
    purl = PackageURL("generic", None, download.product, download.version, qualifiers)
    return Component(
        name=download.product,
        version=download.version,
        purl=purl,
        bom_ref=str(purl),
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=download.sha256)],
        properties=properties(component=download.component, source=download.source),
    )


def _other_components(manifest: Manifest | ContainerManifest, fetched: list[LockedDownload]) -> Iterator[Component]:
    """The installed components that no download stands for. They get no package URL, since they are no package."""
    for name, version in downloads.other_components(manifest, fetched).items():
        yield Component(
            type=ComponentType.APPLICATION,
            name=name.replace("_", "-"),
            version=version,
            bom_ref=f"component {name}",
            properties=properties(component=name),
        )
