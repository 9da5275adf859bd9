"""A container's labels: OCI's standard ones, and ours."""

import json

from bakery.containers.stored import StoredImage
from bakery.core.files import Json
from bakery.registry.container_manifest import ContainerDraft, ContainerManifest

_OCI = "org.opencontainers.image."
_RECIPE = "bakery.recipe"
_FINGERPRINT = "bakery.fingerprint"
# An image that is built FROM ours inherits all labels, and differs only in its layers.
_TOP_LAYER = "bakery.top-layer"
_CHECKS = "bakery.checks"
_OBSERVED = "bakery.observed"
_COMPILED = "bakery.compiled"
_TIMINGS = "bakery.timings"


def _of(image: StoredImage) -> dict[str, str]:
    return dict(image.config.get("Labels", {}))


def inherited(base: StoredImage) -> dict[str, str]:
    """The labels of a base, without those that describe only itself."""
    return {name: value for name, value in _of(base).items() if not name.startswith((_OCI, "bakery."))}


def standard(draft: ContainerDraft, description: str) -> dict[str, str]:
    """Those that the OCI image specification defines."""
    values = {
        "title": draft.recipe,
        "description": description,
        "version": draft.version,
        "created": draft.created,
        "revision": draft.git.commit if draft.git else "",
        "base.name": draft.base.name,
    }
    return {_OCI + name: value for name, value in values.items() if value}


def of_tested(manifest: ContainerManifest, top_layer: str) -> dict[str, str]:
    """Ours, which only an image that passed its checks has. They are brief, as containerd drops one of over 4 KiB."""
    statuses: dict[str, dict[str, str]] = {}
    for check in manifest.checks:
        statuses.setdefault(check.role, {})[check.name] = check.status
    return {
        _RECIPE: manifest.recipe,
        _FINGERPRINT: manifest.fingerprint,
        _TOP_LAYER: top_layer,
        _CHECKS: json.dumps(statuses),
        _OBSERVED: json.dumps(manifest.observed),
        _COMPILED: json.dumps([part.plain() for part in manifest.compiled]),
        _TIMINGS: json.dumps(manifest.timings.plain()),
    }


def identity(image: StoredImage) -> tuple[str, str] | None:
    """The image's recipe and fingerprint, or None if bakery did not bake it."""
    labels = _of(image)
    if _RECIPE in labels and _FINGERPRINT in labels:
        return labels[_RECIPE], labels[_FINGERPRINT]
    return None


def has_later_layers(image: StoredImage) -> bool:
    """Whether somebody has built on what bakery baked."""
    return _of(image).get(_TOP_LAYER) != image.layers[-1]


def test_of(image: StoredImage) -> Json:
    """The manifest's keys that `of_tested` has put into labels."""
    labels = _of(image)
    checks = [
        {"role": role, "name": name, "status": status, "detail": ""}
        for role, statuses in dict(json.loads(labels[_CHECKS])).items()
        for name, status in dict(statuses).items()
    ]
    return {
        "checks": checks,
        "observed": json.loads(labels[_OBSERVED]),
        "compiled": json.loads(labels.get(_COMPILED, "[]")),
        "timings": json.loads(labels[_TIMINGS]),
    }
