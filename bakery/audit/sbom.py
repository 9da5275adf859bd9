"""A manifest as a CycloneDX bill of materials."""

import json
import uuid
from collections.abc import Iterator

from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from bakery.catalog import tables
from bakery.core import times
from bakery.core.files import Json


def _component(purl: PackageURL, place: str = "", sha256: str = "") -> Component:
    return Component(
        name=purl.name,
        version=purl.version,
        purl=purl,
        bom_ref=f"{purl} {place}".strip(),
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=sha256)] if sha256 else [],
        properties=[Property(name="bakery:prefix", value=place)] if place else [],
    )


def _packages(manifest: Json) -> Iterator[Component]:
    system, packages = tables.load().systems[manifest["os"]], manifest["packages"]
    for package in packages["system"]:
        version, qualifiers = package["version"], {"arch": package["arch"], "distro": "-".join(system.release)}
        kind = "deb" if system.packager == "apt" else "rpm"
        if kind == "rpm" and ":" in version:
            qualifiers["epoch"], version = version.split(":", 1)
        yield _component(PackageURL(kind, system.release[0], package["name"], version, qualifiers))
    for prefix, listed in packages["conda"].items():
        for package in listed:
            qualifiers = {key: package[key] for key in ("build", "channel", "subdir")}
            yield _component(PackageURL("conda", None, package["name"], package["version"], qualifiers), prefix)
    for prefix, listed in packages["pip"].items():
        for package in listed:
            yield _component(PackageURL("pypi", None, package["name"], package["version"]), prefix)


def _archives(manifest: Json) -> Iterator[Component]:
    """What was compiled or installed from a vendor's archive, which no package manager lists."""
    components = manifest["components"]
    pins = {
        name: pin for link in (*manifest["parents"], manifest) for name, pin in link["lock"].get("archives", {}).items()
    }
    driver = components.get("nvidia_driver", {})
    for name, pin in pins.items():
        settings = driver if name == "fabric_manager" else driver.get(name) or components[name]
        if settings.get("source") != "conda-forge":  # as when a child replaced its parent's NCCL
            remote = {"download_url": pin["source"]} if pin["source"].startswith("https:") else {}
            qualifiers = {"checksum": f"sha256:{pin['sha256']}", **remote}
            version = settings.get("version") or settings["toolkit_version"]
            title = "nvidia-container-toolkit" if name == "docker" else name.replace("_", "-")
            yield _component(PackageURL("generic", None, title, version, qualifiers), sha256=pin["sha256"])


def cyclonedx(manifest: Json) -> Json:
    """The same document each time for one image."""
    release = tables.load().systems[manifest["os"]].release
    system = Component(type=ComponentType.OPERATING_SYSTEM, name=release[0], version=release[1], bom_ref="system")
    image = Component(
        type=ComponentType.PLATFORM,
        name=manifest["recipe"],
        version=manifest["version"],
        bom_ref=manifest["name"],
        properties=[Property(name=f"bakery:{key}", value=manifest[key]) for key in ("ami_id", "region", "fingerprint")],
    )
    parts = [system, *_packages(manifest), *_archives(manifest)]
    bom = Bom(components=parts, serial_number=uuid.uuid5(uuid.NAMESPACE_URL, manifest["ami_id"]))
    bom.metadata.component, bom.metadata.timestamp = image, times.parse_instant(manifest["created"])
    bom.metadata.tools.components.add(Component(name="bakery", version=manifest["client"]["bakery"], bom_ref="bakery"))
    bom.register_dependency(image, parts)
    document: Json = json.loads(JsonV1Dot6(bom).output_as_string())
    return document
