"""The downloads that an image was built from, which no package manager lists."""

from dataclasses import dataclass

from bakery.core import redact
from bakery.core.files import Json
from bakery.registry.container_manifest import ContainerManifest
from bakery.registry.manifest import Manifest

# Downloads that are another product than their component: the product's name, and the option with its version.
_OTHER_PRODUCTS = {"docker": ("nvidia-container-toolkit", "toolkit_version")}


@dataclass(frozen=True)
class LockedDownload:
    """An archive in the lock of an image or of one of its parents."""

    product: str
    component: str | None  # the one that asked for it
    version: str | None
    source: str  # with any credentials masked
    sha256: str


def of(manifest: Manifest | ContainerManifest) -> list[LockedDownload]:
    """The image's downloads. A child's takes the place of its parent's of the same name."""
    found: dict[str, LockedDownload] = {}
    for link in manifest.lineage():
        components = link.resolved_recipe.components
        for name, archive in link.lock.archives.items():
            component = _owner(name, components)
            if component and _comes_from_elsewhere(components[component], manifest.components.get(component)):
                continue
            if isinstance(manifest, ContainerManifest) and component in manifest.left_out:
                continue
            product, version_option = _OTHER_PRODUCTS.get(name, (name.replace("_", "-"), "version"))
            version = _version(name, components[component], version_option) if component else None
            found[name] = LockedDownload(product, component, version, redact.text(archive.source), archive.sha256)
    return list(found.values())


def other_components(manifest: Manifest | ContainerManifest, fetched: list[LockedDownload]) -> dict[str, str | None]:
    """The version of each installed component that none of the image's downloads stands for, by its name."""
    covered = {download.component for download in fetched}
    return {
        name: _version_text(options.get("version"))
        for name, options in manifest.components.items()
        if name not in covered and name not in manifest.left_out
    }


def _version_text(value: object) -> str | None:
    """A `version` option as text. A user's component may have none, or have it as a number."""
    return None if value in (None, "") else str(value)


def _owner(archive: str, components: dict[str, Json]) -> str | None:
    """The component of the archive's name, or else one with an option of that name, as the driver has `nvlsm`."""
    if archive in components:
        return archive
    for component, options in components.items():
        if archive in options:
            return component
    return None


def _version(archive: str, options: Json, version_option: str) -> str | None:
    """The version under the archive's own option if it has one there, or else its component's."""
    part = options.get(archive)
    if isinstance(part, dict) and version_option in part:
        return _version_text(part[version_option])
    return _version_text(options.get(version_option))


def _comes_from_elsewhere(as_locked: Json, in_the_end: Json | None) -> bool:
    """Whether a child has changed the component's `source`, as when it replaces a compiled NCCL with conda-forge's."""
    return in_the_end is not None and in_the_end.get("source") != as_locked.get("source")
