"""What changed between two images: all that their manifests show, with the texts that their records keep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bakery import aws
from bakery.bake import earlier_inputs, spec_diff, spec_record
from bakery.bake.spec_record import StoredSpec
from bakery.core import redact
from bakery.registry import manifest_diff
from bakery.registry.diff import Commits, Diff
from bakery.registry.manifest import Ancestor, GitState, Manifest
from bakery.registry.manifest_diff import AnyManifest
from bakery.registry.record import Record, manifest_key


@dataclass(frozen=True)
class _Bake:
    """What the record has of one bake in an image's lineage."""

    link: Ancestor
    git: GitState | None = None
    stored: StoredSpec | None = None
    trouble: str | None = None  # why the record could not be read


def compare(old_record: Record, old: Manifest, new_record: Record, new: Manifest) -> Diff:
    """The diff of two images, each with the record that holds it. What a record lacks becomes a note."""
    commits = []
    files = []
    notes: list[str] = []
    for layer in reversed(manifest_diff.layers(old.lineage(), new.lineage())):
        if layer.old is None or layer.new is None or layer.old == layer.new:
            continue
        before = _read(old_record, layer.old)
        after = _read(new_record, layer.new)
        if layer.parent:
            commits.append(Commits(before.git, after.git, layer.parent))
        if before.stored and after.stored:
            files += spec_diff.changes(before.stored, after.stored, layer.parent)
            notes += map(layer.named, _masked_changes(before.stored, after.stored))
            continue
        old = _comparable(old, before, after.link)
        new = _comparable(new, after, before.link)
        if _users_inputs(_digests(before, after.link)) != _users_inputs(_digests(after, before.link)):
            notes += [_why_no_text(bake) for bake in (before, after) if bake.stored is None]
    changes = manifest_diff.compare(old, new)
    return replace(changes, parents_commits=commits, files=files, notes=[*notes, *changes.notes])


def compare_with_container(old: AnyManifest, new: AnyManifest) -> Diff:
    """The diff of two images of which at least one is a container, which keeps no texts of its roles and files."""
    changes = manifest_diff.compare(old, new)
    before = [_users_inputs(link.inputs) for link in old.lineage()]
    after = [_users_inputs(link.inputs) for link in new.lineage()]
    if before == after or not any([*before, *after]):
        return changes
    note = "A container keeps only the digests of your roles and files, and not their text."
    return replace(changes, notes=[note, *changes.notes])


def _read(record: Record, link: Ancestor) -> _Bake:
    try:
        manifest = record.load(manifest_key(link.recipe, link.version), Manifest)
        # A parent may be a copy from another region, where its version is counted apart from those here.
        if manifest is None or manifest.inputs != link.inputs:
            return _Bake(link, trouble=f"It is not in the record of {record.cloud.region}.")
        return _Bake(link, manifest.git, spec_record.load(record, link.recipe, link.version))
    except aws.FAILURES as error:
        return _Bake(link, trouble=aws.explain(error).message)


def _masked_changes(old: StoredSpec, new: StoredSpec) -> Iterator[str]:
    """What only the digests tell. A secret's digest is salted with the base, so on another base it always differs."""
    if old.spec.base_id != new.spec.base_id:
        return
    before = _variables(old)
    after = _variables(new)
    for key, masked in before.items():
        if masked == after[key] and redact.MASK in str(masked) and old.inputs.get(key) != new.inputs.get(key):
            yield f"A masked value of `{key}` has changed."


def _variables(stored: StoredSpec) -> dict[str, object]:
    return {"vars": stored.spec.variables.own, "env": stored.spec.variables.derived.get("bakery_env")}


def _why_no_text(bake: _Bake) -> str:
    cause = bake.trouble or "It has no stored BuildSpec, as images of bakery 0.1.0 have none."
    return f"The roles and files of {bake.link.recipe}-{bake.link.version} are compared by digest alone. {cause}"


def _users_inputs(inputs: dict[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in inputs.items() if name.startswith(manifest_diff.USERS_INPUTS)}


def _digests(bake: _Bake, other: Ancestor) -> dict[str, str]:
    """A bake's inputs. Against an image of the first release, roles get its kind of digest, which is of their bytes."""
    if bake.stored is None or not earlier_inputs.are_earlier(other.inputs):
        return bake.link.inputs
    return bake.link.inputs | earlier_inputs.of_roles(bake.stored.spec)


def _comparable(manifest: Manifest, bake: _Bake, other: Ancestor) -> Manifest:
    """The manifest with the digests of one of its bakes in the form that `other` has."""
    inputs = _digests(bake, other)
    if bake.link not in manifest.parents:
        return manifest.model_copy(update={"inputs": inputs})
    changed = bake.link.model_copy(update={"inputs": inputs})
    return manifest.model_copy(
        update={"parents": [changed if link == bake.link else link for link in manifest.parents]}
    )
