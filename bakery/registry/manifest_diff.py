"""What changed between two images, from their manifests alone."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Generic, TypeVar

from bakery.core.files import Json
from bakery.registry import package_diff
from bakery.registry.container_manifest import ContainerAncestor, ContainerManifest
from bakery.registry.diff import SECTIONS, Change, Commits, Diff
from bakery.registry.manifest import Ancestor, Manifest

AnyManifest = Manifest | ContainerManifest
AnyLink = Ancestor | ContainerAncestor
Link = TypeVar("Link", bound=AnyLink)

# The inputs that are the user's own files, and all whose contents no key of the recipe shows.
USERS_INPUTS = ("your role ", "script ", "file ", "dependency ", "plugins ")
_DIGESTED_INPUTS = ("role ", "collection ", *USERS_INPUTS)
_DIGEST_LENGTH = 12

# What a child has from its parent, or from the same release of bakery.
_SHARED_WITH_PARENT = ("os", "arch", "targets", "builder.", "components.", "env.", "role ")
# What tells nothing of how a child differs from its parent, or is told by another section.
_NO_ADDITION = ("description", "base.", "gate.", "gates.", "scan.", "tags.", "waive", "role ")


@dataclass(frozen=True)
class Layer(Generic[Link]):
    """One bake of each image's lineage, to be compared with each other. An image that lacks this layer has None."""

    old: Link | None
    new: Link | None
    parent: str | None  # the recipe's name, unless this is the top layer

    def named(self, name: str) -> str:
        """A name as the diff shows it, which for a parent starts with the parent's."""
        return f"{self.parent}: {name}" if self.parent else name


def layers(before: Sequence[Link], after: Sequence[Link]) -> list[Layer[Link]]:
    """The lineages side by side, from the root. Bakes of one recipe are paired, so a child only adds to its parent."""
    matcher = difflib.SequenceMatcher(a=[link.recipe for link in before], b=[link.recipe for link in after])
    pairs: list[tuple[Link | None, Link | None]] = []
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        from_the_top = zip_longest(reversed(before[old_start:old_end]), reversed(after[new_start:new_end]))
        pairs += reversed(list(from_the_top))
    *parents, top = pairs
    found = []
    for earlier, later in parents:
        link = later or earlier
        assert link
        found.append(Layer(earlier, later, link.recipe))
    return [*found, Layer(*top, parent=None)]


def compare(old: AnyManifest, new: AnyManifest) -> Diff:
    """All that the manifests show. `bake.image_diff` adds the texts of roles and files."""
    # Two AMIs compare what their recipes name, as a rehearsal on the local cloud stands for the real bake.
    only_installed = isinstance(old, ContainerManifest) or isinstance(new, ContainerManifest)
    partial = [manifest.name for manifest in (old, new) if manifest.packages.is_partial]
    before = _facts(old, only_installed) | package_diff.versions(old.packages, as_partial=bool(partial))
    after = _facts(new, only_installed) | package_diff.versions(new.packages, as_partial=bool(partial))
    changes = {section: _changes(before[section], after[section]) for section in before}
    changes["recipe"] = _changes_of_recipes(old, new)
    if not any(changes.values()):
        # An input can differ without a key of the recipe, as when the catalog corrects a GPU.
        changes["recipe"] = _changes(_short_digests(old), _short_digests(new))
    sections = {section: changes[section] for section in SECTIONS}
    return Diff(old.name, new.name, sections, Commits(old.git, new.git), notes=package_diff.notes(partial))


def _lineage(manifest: AnyManifest) -> Sequence[AnyLink]:
    return manifest.lineage()


def _short_digests(manifest: AnyManifest) -> dict[str, str]:
    return {name: digest[:_DIGEST_LENGTH] for name, digest in manifest.inputs.items()}


def _changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    names = sorted(before.keys() | after.keys())
    return [Change(name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)]


def _facts(manifest: AnyManifest, only_installed: bool) -> dict[str, dict[str, str]]:
    """What each section but those of the recipe and the packages compares, as text by name."""
    return {
        "base": _bases(manifest),
        "kernel": {"kernel": manifest.kernel} if manifest.kernel else {},
        "components": _components(manifest, only_installed),
    }


def _bases(manifest: AnyManifest) -> dict[str, str]:
    root = _lineage(manifest)[0]
    image = root.base.name
    if isinstance(root, ContainerAncestor):
        # A tag moves, so two bases can have one name.
        image += f" ({root.base.id.removeprefix('sha256:')[:_DIGEST_LENGTH]})"
    return {"image": image} | {f"parent {parent.recipe}": parent.version for parent in manifest.parents}


def _components(manifest: AnyManifest, only_installed: bool) -> dict[str, str]:
    """Each component's version. One that a check saw on the image takes the place of the one that was asked for."""
    asked_for = {name: version or "present" for name, version in manifest.component_versions().items()}
    if only_installed:
        asked_for = {name: version for name, version in asked_for.items() if name not in manifest.left_out}
    observed = {name: value for name, value in manifest.observed.items() if name != "kernel"}
    return asked_for | observed


def _changes_of_recipes(old: AnyManifest, new: AnyManifest) -> list[Change]:
    """Each change once, under the recipe that made it. The images' own come first."""
    by_layer = []
    of_parents: set[Change] = set()
    for layer in layers(_lineage(old), _lineage(new)):
        if layer.old and layer.new:
            found = _changes(_recipe(layer.old), _recipe(layer.new))
        else:
            found = _changes(_additions(layer.old, old), _additions(layer.new, new))
        by_layer.append(
            [replace(change, name=layer.named(change.name)) for change in found if change not in of_parents]
        )
        of_parents.update(change for change in found if change.name.startswith(_SHARED_WITH_PARENT))
    return [change for changes in reversed(by_layer) for change in changes]


def _additions(link: AnyLink | None, manifest: AnyManifest) -> dict[str, str]:
    """What one bake of an image's lineage added to the bake before it."""
    if link is None:
        return {}
    lineage = _lineage(manifest)
    position = lineage.index(link)
    of_parent = _recipe(lineage[position - 1]) if position else {}
    added = {}
    for name, value in _recipe(link).items():
        is_inherited = name.startswith(_SHARED_WITH_PARENT) and of_parent.get(name) == value
        if not is_inherited and not name.startswith(_NO_ADDITION):
            added[name] = value
    return added


def _recipe(link: AnyLink) -> dict[str, str]:
    """A recipe's keys, its downloads, and a digest of each of its roles and files."""
    keys = link.resolved_recipe.plain()
    keys["builder"].setdefault("encrypted", True)  # a release without that key always encrypted
    keys["scripts"] = ", ".join(map(_script, keys.get("scripts", [])))
    facts = dict(_flatten(keys, ""))
    for name, archive in link.lock.archives.items():
        facts[f"archive {name}"] = f"{archive.source} sha256:{archive.sha256[:_DIGEST_LENGTH]}"
    if link.lock.galaxy:
        for label, item in link.lock.galaxy.by_label().items():
            words = [item.version, item.commit[:_DIGEST_LENGTH], f"sha256:{item.sha256[:_DIGEST_LENGTH]}"]
            facts[f"galaxy {label}"] = " ".join(filter(None, words))
    for name, digest in link.inputs.items():
        if name.startswith(_DIGESTED_INPUTS):
            facts[name] = digest[:_DIGEST_LENGTH]
    return facts


def _script(script: Json) -> str:
    return str(script["name"]) if script["user"] == "root" else f"{script['name']} (as {script['user']})"


def _flatten(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each value as text, under a dotted path such as `components.cuda.version`. Only a variable counts if empty."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(item, f"{path}.{key}" if path else key)
    elif value not in ([], "", None):
        yield path, value if isinstance(value, str) else json.dumps(value)
    elif path.startswith(("env.", "vars.")):
        yield path, json.dumps(value)
