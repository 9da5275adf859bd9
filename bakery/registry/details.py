"""All that the record holds about one image, also after the image is gone: what `bakery show` prints."""

from dataclasses import dataclass

from bakery import aws
from bakery.catalog import platforms
from bakery.core import times, units
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.core.printable import printable
from bakery.registry import ledger, pointers, resolve, scans, verdicts
from bakery.registry.bake_reasons import in_hindsight
from bakery.registry.container_manifest import ContainerManifest
from bakery.registry.ledger import Protection
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record, log_key, manifest_key
from bakery.registry.scans import Scan
from bakery.registry.verdicts import Verdict


@dataclass(frozen=True)
class ManifestLookup:
    """A manifest, the record that holds it, and whether its image still exists."""

    record: Record
    manifest: Manifest
    available: bool


class FailedBake(BakeryError):
    """The version is that of a bake that made no image. Its log is all that there is."""

    def __init__(self, name: str, log: str) -> None:
        super().__init__(
            f"{name} is no image: its bake failed or was interrupted. The version is not used again, "
            "since the bake's log is kept under it.",
            f"`bakery show {name} --log` prints that log.",
        )
        self.name = name
        self.log = log


def find_manifest(cloud: aws.Cloud, spelling: str) -> ManifestLookup:
    """The manifest of an image, or of a version that was pruned.

    While the AMI exists, the manifest is given with that AMI's id, region and time, since it may be a copy.
    """
    try:
        image = resolve.resolve(cloud, spelling)
    except BadInput:
        raise
    except BakeryError:
        record = Record(cloud)
        recipe, version = resolve.split(spelling)
        if record.text(manifest_key(recipe, version)) is not None:
            return ManifestLookup(record, record.manifest(recipe, version), available=False)
        if log := record.text(log_key(recipe, version)):
            raise FailedBake(f"{recipe}-{version}", log) from None
        raise
    record = Record(cloud.in_region(image.home))
    manifest = record.manifest(image.recipe, image.version)
    of_this_ami = {key: value for key, value in image.summary().items() if key != "resumed"}
    return ManifestLookup(record, manifest.model_copy(update=of_this_ami), available=True)


def find_log(cloud: aws.Cloud, spelling: str) -> tuple[str, str]:
    """The name and the log of a bake, whether or not it made an image."""
    try:
        found = find_manifest(cloud, spelling)
    except FailedBake as failed:
        return failed.name, failed.log
    manifest = found.manifest
    return manifest.name, found.record.text(log_key(manifest.recipe, manifest.version)) or ""


@dataclass(frozen=True)
class ImageDetails:
    """An image's manifest, with what has happened to the image since its bake."""

    manifest: Manifest
    available: bool
    channels: list[str]
    protection: Protection | None
    verdicts: list[Verdict]
    scan: Scan | None

    @classmethod
    def read(cls, found: ManifestLookup) -> "ImageDetails":
        manifest = found.manifest
        # A channel is what a launcher finds in the image's region, and that may be a copy's.
        targets = pointers.listed(found.record.cloud.in_region(manifest.region), manifest.recipe)
        return cls(
            manifest=manifest,
            available=found.available,
            channels=sorted(channel for (_, channel), ami_id in targets.items() if ami_id == manifest.ami_id),
            protection=ledger.read(found.record, manifest.recipe).protected.get(manifest.version),
            verdicts=verdicts.read(found.record, manifest.recipe, manifest.version),
            scan=scans.read(found.record, manifest.recipe, manifest.version),
        )

    def summary(self) -> Json:
        """The stored documents whole, with any keys that this release does not know."""
        return {
            "schema": 1,
            **self.manifest.plain(),
            "available": self.available,
            "channels": self.channels,
            "pinned": self.protection.plain() if self.protection else None,
            "verdicts": [verdict.plain() for verdict in self.verdicts],
            "scan": self.scan.plain() if self.scan else None,
        }

    def text(self) -> str:
        """The details in a screenful, without the lists of packages."""
        manifest = self.manifest
        rows = [("image", f"{manifest.name}  {manifest.ami_id}  {manifest.region}")]
        if not self.available:
            rows.append(("state", "removed; only its record is left"))
        rows.append(("channels", ", ".join(self.channels) or "none"))
        if manifest.resumed:
            rows.append(("resumed", "it may hold what a failed bake left, so no build reuses it"))
        rows += _facts_of_bake(manifest)
        if self.protection:
            rows.append(("pinned", f"by {self.protection.who} {self.protection.reason}".rstrip()))
        for verdict in self.verdicts:
            outcome = f"{verdict.gate_name}: {verdict.verdict}" if verdict.gate_name else verdict.verdict
            rows.append(("gate", f"{outcome} at {verdict.when}: {' '.join(verdict.explanation)}"))
        if self.scan:
            rows.append(("scan", printable(f"at {self.scan.when}: {self.scan.in_words()}")))
        return _aligned([*rows, *_findings(manifest)])


def of_container(manifest: ContainerManifest) -> str:
    """A container's manifest in a screenful, as `ImageDetails.text` gives an AMI's."""
    rows = [
        ("container", f"{manifest.name}  {manifest.id}"),
        ("system", f"{manifest.os} {manifest.arch}"),
        ("base", f"{manifest.base.name}  {manifest.base.id}"),
        ("baked", f"{manifest.created}: {in_hindsight(manifest.reason)}"),
        ("fingerprint", manifest.fingerprint),
        ("commit", _commit(manifest)),
        *_components(manifest),
        *_compiled(manifest),
        ("packages", _package_counts(manifest)),
        ("time", _times(manifest)),
        *_findings(manifest),
    ]
    # Anybody can push an image with our labels.
    return _aligned([(label, printable(words)) for label, words in rows])


def _aligned(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"{label:12}{words}" for label, words in rows)


def _findings(manifest: Manifest | ContainerManifest) -> list[tuple[str, str]]:
    rows = [("observed", f"{name}: {value}") for name, value in manifest.observed.items()]
    for check in manifest.checks:
        why = f" ({check.detail})" if check.status == "untested" and check.detail else ""
        rows.append((check.status, f"{check.role}: {check.name}{why}"))
    return rows


def _package_counts(manifest: Manifest | ContainerManifest) -> str:
    conda = sum(len(packages) for packages in manifest.packages.conda.values())
    pip = sum(len(packages) for packages in manifest.packages.pip.values())
    counts = f"{len(manifest.packages.system)} system, {conda} conda, {pip} pip"
    if manifest.packages.python is None:
        return f"{counts}; partial: an older bakery left out source packages, and Python's outside conda"
    python = sum(len(packages) for packages in manifest.packages.python.values())
    counts += f"; {python} Python in all"
    if manifest.packages.unreadable:
        counts += f"; {len(manifest.packages.unreadable)} unreadable, which --json lists"
    return counts


def _times(manifest: Manifest | ContainerManifest) -> str:
    role_times = [f"{role} {times.human(seconds)}" for role, seconds in manifest.timings.roles.items()]
    return ", ".join([times.human(manifest.timings.total), *role_times])


def _facts_of_bake(manifest: Manifest) -> list[tuple[str, str]]:
    where = " on the local cloud" if manifest.local else ""
    return [
        ("system", f"{manifest.os} {manifest.arch}, kernel {manifest.kernel or 'none of its own'}"),
        ("login", manifest.ssh_user),
        ("base", f"{manifest.base.name}  {manifest.base.ami_id}"),
        ("baked", f"{manifest.created}{where}: {in_hindsight(manifest.reason)}"),
        ("fingerprint", manifest.fingerprint),
        ("commit", _commit(manifest)),
        *_components(manifest),
        *_compiled(manifest),
        ("packages", _package_counts(manifest)),
        *_snapshot(manifest),
        ("cost", units.dollars(manifest.cost)),
        ("time", _times(manifest)),
    ]


def _snapshot(manifest: Manifest) -> list[tuple[str, str]]:
    if manifest.snapshot_bytes is None:
        return []
    return [("snapshot", f"{manifest.snapshot_bytes / 2**30:,.1f} GiB")]


def _compiled(manifest: Manifest | ContainerManifest) -> list[tuple[str, str]]:
    rows = []
    if fresh := [part.name for part in manifest.compiled if not part.reused]:
        rows.append(("compiled", ", ".join(fresh)))
    for part in manifest.compiled:
        if part.reused:
            rows.append(("from cache", f"{part.name}, as {part.compiled_by} compiled it"))
    return rows


def _components(manifest: Manifest | ContainerManifest) -> list[tuple[str, str]]:
    """A row of those that are on the image, and one of those that its bake left out."""
    installed = []
    left_out = []
    for name, version in manifest.component_versions().items():
        words = f"{name} {version}".strip()
        if name in manifest.left_out:
            left_out.append(words)
        else:
            installed.append(words)
    rows = [("components", ", ".join(installed) or "none")]
    if left_out:
        why = "the local cloud builds kernel modules only with --kernel"
        if isinstance(manifest, ContainerManifest):
            why = "they belong to the host"
        elif platforms.TITLES.keys() & manifest.left_out:
            why += ", and has no platform's image"
        rows.append(("left out", f"{', '.join(left_out)}: {why}"))
    return rows


def _commit(manifest: Manifest | ContainerManifest) -> str:
    if manifest.git is None:
        return "none"
    if manifest.git.dirty:
        return f"{manifest.git.commit} with changes"
    return manifest.git.commit
