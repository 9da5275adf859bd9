"""What changed between two images, from their manifests."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from bakery.core.files import Json
from bakery.registry import describe

SECTIONS = {
    "base": "Base",
    "kernel": "Kernel",
    "components": "Components",
    "recipe": "Recipe",
    "system": "System packages",
    "conda": "conda packages",
    "pip": "pip packages",
}


def _flatten(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(item, f"{path}.{key}" if path else key)
    elif value not in ([], "", None):
        yield path, value if isinstance(value, str) else json.dumps(value)


def _recipe(manifest: Json) -> dict[str, str]:
    """Its keys and its parents', with a digest for each role and file, whose contents no key shows."""
    flat: dict[str, str] = {}
    for link in (*manifest["parents"], manifest):
        prefix = "" if link is manifest else f"{link['recipe']}: "
        keys = dict(_flatten(link["resolved_recipe"], ""))
        contents = {
            k: v[:12] for k, v in link["inputs"].items() if k.startswith(("role ", "your role ", "file ", "archive "))
        }
        flat |= {prefix + key: value for key, value in (keys | contents).items()}
    return flat


def _in_envs(by_prefix: Json) -> Iterator[tuple[str, str]]:
    for prefix, packages in by_prefix.items():
        for package in packages:
            version = f"{package['version']} {package.get('build', '')}".strip()
            yield f"{package['name']} ({prefix.removeprefix('/opt/')})", version


def _facts(manifest: Json) -> dict[str, Mapping[str, str]]:
    packages, root = manifest["packages"], (manifest["parents"] or [manifest])[0]
    system = defaultdict(list)  # several kernels may be installed under one name
    for package in packages["system"]:
        system[package["name"]].append(package["version"])
    in_envs = {kind: dict(_in_envs(packages[kind])) for kind in ("conda", "pip")}
    recipe_says = {name: version or "present" for name, version in describe.component_versions(manifest).items()}
    return {
        "base": {"image": root["base"]["name"]} | {f"parent {p['recipe']}": p["version"] for p in manifest["parents"]},
        "kernel": {"kernel": manifest["kernel"]} if manifest["kernel"] else {},
        "components": recipe_says | {k: v for k, v in manifest["observed"].items() if k != "kernel"},
        "recipe": _recipe(manifest),
        "system": {name: ", ".join(versions) for name, versions in system.items()},
        **in_envs,
    }


def compare(old: Json, new: Json) -> Json:
    """Each section lists `{name, from, to}`; null means absent."""
    before, after = _facts(old), _facts(new)
    changes = {
        section: [
            {"name": name, "from": before[section].get(name), "to": after[section].get(name)}
            for name in sorted({*before[section], *after[section]})
            if before[section].get(name) != after[section].get(name)
        ]
        for section in SECTIONS
    }
    return {"from": old["name"], "to": new["name"], **changes}


def text(diff: Json) -> str:
    lines = [f"{diff['from']} -> {diff['to']}"]
    for section, title in SECTIONS.items():
        lines += [f"{title}:"] * bool(diff[section])
        for name, old, new in (change.values() for change in diff[section]):
            lines.append(
                f"  + {name} {new}"
                if old is None
                else f"  - {name} {old}"
                if new is None
                else f"  ~ {name} {old} -> {new}"
            )
    return "\n".join(lines if len(lines) > 1 else [*lines, "No differences."])


def markdown_cell(value: object) -> str:
    """Users' text stays text: every mark that Markdown or HTML could act on is an entity."""
    return "".join(f"&#{ord(char)};" if char in "\\`*[]<>|&~$@#\n\r" else char for char in str(value or ""))


def markdown(diff: Json) -> str:
    lines = [f"### {diff['from']} → {diff['to']}"]
    for section, title in SECTIONS.items():
        if diff[section]:
            lines += ["", f"| {title} | From | To |", "| --- | --- | --- |"]
            lines += ["| " + " | ".join(map(markdown_cell, change.values())) + " |" for change in diff[section]]
    return "\n".join(lines if len(lines) > 1 else [*lines, "", "No differences."])
