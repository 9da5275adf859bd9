"""Whether an image was baked from this checkout's text of its recipe. Any build moves `latest`, also a branch's.

The base image, the lock's pins and bakery's own roles are no part of that text: they move while it stays.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from bakery import aws
from bakery.bake import earlier_inputs, fingerprint, plan
from bakery.bake.freeze import freeze
from bakery.bake.spec import BuildSpec
from bakery.catalog.component import Archive
from bakery.core import download, frozen, progress, redact
from bakery.core.errors import BadInput
from bakery.recipe import merge
from bakery.recipe.load import load
from bakery.recipe.lock import solve
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe
from bakery.recipe.written import Base
from bakery.registry import resolve
from bakery.registry.images import Image
from bakery.registry.manifest import Ancestor, LockedArchive
from bakery.registry.record import Record
from bakery.release import checkout_galaxy

# The disk is compared by its keys, since its digest also holds a setting: the KMS key.
_NOT_TEXT = ("base image", "disk", "playbook", "order of components", fingerprint.DERIVED)
_PINNED = ("archive ", "packages of ")
_DISK_KEYS = ("disk_gib", "disk_type", "disk_iops", "disk_throughput")


def names_a_version(spelling: str, image: Image) -> bool:
    """Whether the spelling of an image is a version, an AMI name or an AMI id, and not a recipe or channel."""
    recipe, label = resolve.split(spelling)
    return recipe != image.recipe or label == image.version


def require_baked_here(record: Record, image: Image) -> None:
    """Refuse an image of another text than this checkout's. Without the recipe there is none to compare."""
    if image.recipe not in merge.available():
        progress.warn(f"This folder has no recipe {image.recipe}, so nothing shows which text {image.name} is of.")
        return
    if changed := differences(record, image):
        remedy = (
            f"`bakery build {image.recipe}` gives this checkout's image. "
            f"If you mean that one, name it: `bakery qualify {image.recipe}:{image.version} --promote`."
        )
        raise BadInput(_cause(image, changed), remedy)


def warn_unless_baked_here(record: Record, image: Image) -> None:
    """Warn of an image of another text than this checkout's, as far as that can be told."""
    with suppress(*aws.FAILURES):
        if image.recipe in merge.available() and (changed := differences(record, image)):
            progress.warn(_cause(image, changed))


def _cause(image: Image, changed: list[str]) -> str:
    return (
        f"{image.name} was baked from another text of the recipe {image.recipe} than this checkout's. "
        f"These differ: {', '.join(changed)}."
    )


def differences(record: Record, image: Image) -> list[str]:
    """The parts in which the recipe and its parents differ from those that the image was baked from."""
    manifest = record.manifest(image.recipe, image.version)
    recipe = load(image.recipe).for_cloud(manifest.local)
    if manifest.own_kernel:
        recipe = recipe.with_own_kernel()
    layers = manifest.lineage()
    if [link.name for link in recipe.chain] != [layer.recipe for layer in layers]:
        return ["its parents"]

    reader = frozen.Reader()
    contents = []
    requests = []
    for link, layer in zip(recipe.chain, layers, strict=True):
        whose = "" if link.name == recipe.name else f" of {link.name}"
        # On the base that it was baked on, whose id salts the digest of each value that looks like a secret.
        spec = freeze(link, Pins(), layer.base.ami_id, None, reader)
        contents += [name + whose for name in _changed_contents(link, spec, layer, layers)]
        requests += [name + whose for name in _changed_requests(link, layer)]
    if requests and not contents and _build_would_reuse(record.cloud, recipe, image):
        return []  # as with a mirror of the same file, another request has led to the same pins
    return contents + requests


def _changed_contents(recipe: Recipe, spec: BuildSpec, layer: Ancestor, layers: Sequence[Ancestor]) -> Iterator[str]:
    """What differs among the things that the fingerprint takes straight from the recipe, its roles and its files."""
    ignored: tuple[str, ...] = _PINNED
    if earlier_inputs.are_earlier(layer.inputs):
        inputs = earlier_inputs.of(recipe, spec)
        ignored += checkout_galaxy.USED_BY_ROLES  # release 0.1.0 made no digests of these
    else:
        inputs = fingerprint.inputs(spec)
    users_components = {f"role {role.name}" for role in spec.roles if role.kind == "component"}
    of_galaxy = checkout_galaxy.parts_to_ignore(recipe, layers, layer, inputs)
    for name in fingerprint.changed(layer.inputs, inputs):
        is_shipped_role = name.startswith("role ") and name not in users_components
        if not (name in _NOT_TEXT or name.startswith(ignored) or is_shipped_role or name in of_galaxy):
            yield name
    builder = recipe.resolved()["builder"]
    baked = layer.resolved_recipe.builder.plain()
    is_resized = any(builder[key] != baked.get(key, builder[key]) for key in _DISK_KEYS)
    if is_resized or recipe.encrypted != baked.get("encrypted", True):
        yield "disk"


def _changed_requests(recipe: Recipe, layer: Ancestor) -> Iterator[str]:
    """What differs among the things that the recipe asks the lock for. The fingerprint has only the lock's answers."""
    if recipe.parent is None and not _is_same_base(recipe.written.base, layer.resolved_recipe.base):
        yield "base"
    for name, archive in recipe.archives().items():
        if not archive.signed and not _is_same_archive(archive, layer.lock.archives.get(name)):
            yield f"archive {name}"
    for name, wanted in recipe.environments().items():
        pinned = layer.lock.environments.get(name)
        if pinned is None or not solve.is_current(pinned.request, recipe, name, wanted):
            yield f"packages of {name}"
    yield from checkout_galaxy.changed_requests(recipe, layer)


def _is_same_base(base: Base, baked: Mapping[str, object]) -> bool:
    return all(getattr(base, key) == baked.get(key) for key in Base.model_fields)


def _is_same_archive(archive: Archive, pinned: LockedArchive | None) -> bool:
    if pinned is None:
        return False
    if pinned.source == archive.alternative:
        return True
    if path := download.local_path(archive.url):
        return download.file_sha256(path) == pinned.sha256
    if archive.sha256:
        return archive.sha256 == pinned.sha256
    return redact.text(archive.url.partition("?")[0]) == pinned.source.partition("?")[0]


def _build_would_reuse(cloud: aws.Cloud, recipe: Recipe, image: Image) -> bool:
    with suppress(*aws.FAILURES):
        pinner = Pinner(cloud.settings, cloud, lenient=True)
        steps = plan.plan(cloud, plan.pin(pinner, [recipe], cloud.is_local))
        return steps[-1].fingerprint == image.fingerprint
    return False
