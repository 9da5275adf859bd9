"""What changed between two images, from their manifests alone."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bakery.core.files import Json
from bakery.registry.manifest import Ancestor, Manifest

# The title of each section, by its key in `--json`.
SECTIONS = {
    "base": "Base",
    "kernel": "Kernel",
    "components": "Components",
    "recipe": "Recipe",
    "system": "System packages",
    "conda": "conda packages",
    "pip": "pip packages",
}

# The inputs whose contents no key of the recipe shows.
_DIGESTED_INPUTS = ("role ", "your role ", "file ")
_DIGEST_LENGTH = 12


@dataclass(frozen=True)
class Change:
    """One thing that differs. `old` is None if it was added, and `new` if it was removed."""

    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old is None:
            return f"+ {self.name} {self.new}"
        if self.new is None:
            return f"- {self.name} {self.old}"
        return f"~ {self.name} {self.old} -> {self.new}"


@dataclass(frozen=True)
class Diff:
    """The changes from the image named `old` to the one named `new`, under the keys of `SECTIONS`."""

    old: str
    new: str
    changes: dict[str, list[Change]]

    def titled(self) -> dict[str, list[Change]]:
        """The sections that have changes, by their titles."""
        return {SECTIONS[section]: changes for section, changes in self.changes.items() if changes}

    def count(self) -> int:
        return sum(len(changes) for changes in self.changes.values())

    def summary(self) -> Json:
        summary: Json = {"from": self.old, "to": self.new}
        for section, changes in self.changes.items():
            summary[section] = [{"name": change.name, "from": change.old, "to": change.new} for change in changes]
        return summary

    def text(self) -> str:
        lines = [f"{self.old} -> {self.new}"]
        for title, changes in self.titled().items():
            lines.append(f"{title}:")
            lines += [f"  {change}" for change in changes]
        if not self.count():
            lines.append("No differences.")
        return "\n".join(lines)

    def markdown(self) -> str:
        lines = [f"### {self.old} → {self.new}"]
        for title, changes in self.titled().items():
            lines += ["", f"| {title} | From | To |", "| --- | --- | --- |"]
            lines += [markdown_row(change.name, change.old, change.new) for change in changes]
        if not self.count():
            lines += ["", "No differences."]
        return "\n".join(lines)


def markdown_text(text: str) -> str:
    """Users' text with an entity for every mark that Markdown or HTML could act on."""
    return "".join(f"&#{ord(char)};" if char in "\\`*[]<>|&~$@#\n\r" else char for char in text)


def markdown_row(*cells: str | None) -> str:
    """A row of a Markdown table, whatever its cells hold."""
    return "| " + " | ".join(markdown_text(cell or "") for cell in cells) + " |"


def compare(old: Manifest, new: Manifest) -> Diff:
    before = _facts(old)
    after = _facts(new)
    changes = {section: _changes(before[section], after[section]) for section in SECTIONS}
    if not any(changes.values()):
        # An input can differ without a key of the recipe, as when the catalog corrects a GPU.
        changes["recipe"] = _changes(_short_digests(old), _short_digests(new))
    return Diff(old.name, new.name, changes)


def _short_digests(manifest: Manifest) -> dict[str, str]:
    return {name: digest[:_DIGEST_LENGTH] for name, digest in manifest.inputs.items()}


def _changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    names = sorted(before.keys() | after.keys())
    return [Change(name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)]


def _facts(manifest: Manifest) -> dict[str, dict[str, str]]:
    """What each section compares, as text by name."""
    return {
        "base": _bases(manifest),
        "kernel": {"kernel": manifest.kernel} if manifest.kernel else {},
        "components": _components(manifest),
        "recipe": _recipes(manifest),
        "system": _system_packages(manifest),
        "conda": {
            _in_environment(package.name, prefix): f"{package.version} {package.build}".strip()
            for prefix, packages in manifest.packages.conda.items()
            for package in packages
        },
        "pip": {
            _in_environment(package.name, prefix): package.version
            for prefix, packages in manifest.packages.pip.items()
            for package in packages
        },
    }


def _bases(manifest: Manifest) -> dict[str, str]:
    root = manifest.lineage()[0]
    return {"image": root.base.name} | {f"parent {parent.recipe}": parent.version for parent in manifest.parents}


def _components(manifest: Manifest) -> dict[str, str]:
    """Each component's version. One that a check saw on the image takes the place of the one that was asked for."""
    asked_for = {name: version or "present" for name, version in manifest.component_versions().items()}
    observed = {name: value for name, value in manifest.observed.items() if name != "kernel"}
    return asked_for | observed


def _recipes(manifest: Manifest) -> dict[str, str]:
    """The image's own recipe, and each parent's under the parent's name."""
    *parents, own = manifest.lineage()
    facts = _recipe(own)
    for parent in parents:
        facts |= {f"{parent.recipe}: {name}": value for name, value in _recipe(parent).items()}
    return facts


def _recipe(link: Ancestor) -> dict[str, str]:
    """A recipe's keys, its downloads, and a digest of each of its roles and files."""
    facts = dict(_flatten(link.resolved_recipe.plain(), ""))
    for name, archive in link.lock.archives.items():
        facts[f"archive {name}"] = f"{archive.source} sha256:{archive.sha256[:_DIGEST_LENGTH]}"
    for name, digest in link.inputs.items():
        if name.startswith(_DIGESTED_INPUTS):
            facts[name] = digest[:_DIGEST_LENGTH]
    return facts


def _flatten(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each value that is not empty as text, under a dotted path such as `components.cuda.version`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(item, f"{path}.{key}" if path else key)
    elif value not in ([], "", None):
        yield path, value if isinstance(value, str) else json.dumps(value)


def _system_packages(manifest: Manifest) -> dict[str, str]:
    versions = defaultdict(list)  # several kernels may be installed under one name
    for package in manifest.packages.system:
        versions[package.name].append(package.version)
    return {name: ", ".join(installed) for name, installed in versions.items()}


def _in_environment(name: str, prefix: str) -> str:
    return f"{name} ({prefix.removeprefix('/opt/')})"
