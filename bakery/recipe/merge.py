"""One recipe's data from its file, the files that it extends, and --set."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bakery.core import assets, yamlfile
from bakery.core.errors import BadInput, suggest
from bakery.core.files import Json
from bakery.core.validation import KeyPath
from bakery.core.yamlfile import Document
from bakery.recipe.model import RecipeFile

_SUFFIXES = (".yaml", ".yml")
_BASE_KINDS = ({"recipe"}, {"ssm"}, {"ami"}, {"name", "owner"})
_MOST_FILES = 100


def available() -> dict[str, Path]:
    """Recipes by name. The project's own hide shipped ones, and fragments are in subfolders."""
    folders = (assets.RECIPES, Path("recipes").absolute())
    return {p.stem: p for folder in folders for p in sorted(folder.glob("*.y*ml")) if p.suffix in _SUFFIXES}


def find(name: str, asker: Path | None = None, where: str = "") -> Path:
    """Look beside the file that asks, then in ./recipes, then among shipped ones, then take it as a path."""
    beside = [asker.parent] if asker and not asker.is_relative_to(assets.RECIPES) else []
    folders = [*beside, Path("recipes"), assets.RECIPES]
    candidates = [folder / f"{name}{suffix}" for folder in folders for suffix in _SUFFIXES]
    candidates.append(_absolute(name, asker.parent if asker else Path.cwd()))
    found = [Path(os.path.abspath(path)) for path in candidates if os.path.isfile(path)]
    if found:
        # A project's recipe may extend the shipped one that it hides.
        return next((path for path in found if path != asker), found[0])
    hint = suggest(name, available())
    raise BadInput(
        f"{where}{': ' if where else ''}There is no recipe '{name}'.", f"{hint} `bakery recipes` lists them."
    )


@dataclass(frozen=True)
class Override:
    """`[RECIPE:]KEY=VALUE`"""

    text: str
    recipe: str | None
    path: tuple[str, ...]
    value: Any

    @classmethod
    def parse(cls, text: str) -> "Override":
        key, equals, value = text.partition("=")
        recipe, colon, rest = key.partition(":")
        if not colon or ("." in recipe and recipe.partition(".")[0] in RecipeFile.model_fields):
            recipe, rest = "", key
        path = tuple(rest.strip().split("."))
        if not equals or not all(path):
            raise BadInput(f"--set {text} is not KEY=VALUE.", "Write it as --set components.nccl.version=2.29.3.")
        if len(path) > yamlfile.DEEPEST:
            cause = f"--set {path[0]}: the key is nested too deeply, more than {yamlfile.DEEPEST} levels."
            raise BadInput(cause, "Simplify it.")
        structured = value.startswith(("[", "{", '"', "'")) and not value.startswith("{{")
        data = yamlfile.parse(value, f"--set {key}").data if structured else yamlfile.scalar(value)
        return cls(f"--set {key}", recipe or None, path, data)

    def document(self) -> Document:
        data = self.value
        for key in reversed(self.path):
            data = {key: data}
        return Document(data, {self.path: self.text})


def _absolute(path: str, folder: Path) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(path)))


def _anchor(document: Document, folder: Path) -> None:
    """Make paths absolute while it is still known which file wrote them."""

    def walk(node: Any) -> None:
        for key, value in node.items() if isinstance(node, dict) else ():
            if key == "requirements" and isinstance(value, str):
                node[key] = str(_absolute(value, folder))
            elif key in ("url", "key_url") and isinstance(value, str) and value.startswith("file:"):
                path = unquote(value.removeprefix("file:").removeprefix("//").removeprefix("localhost"))
                node[key] = _absolute(path, folder).as_uri()
            else:
                walk(value)

    data = document.data
    walk(data.get("components"))
    for key in ("before", "roles"):
        if isinstance(data.get(key), list):
            data[key] = [str(_absolute(r, folder)) if isinstance(r, str) else r for r in data[key]]
    if isinstance(data.get("files"), dict):
        for source in list(data["files"]):
            document.places["files", str(_absolute(source, folder))] = document.where(("files", source))
        data["files"] = {str(_absolute(source, folder)): target for source, target in data["files"].items()}


def _merge(under: Json, over: Json, blank: set[KeyPath], path: KeyPath = ()) -> Json:
    """Maps merge, lists replace, null removes."""
    chosen = {key for key, value in over.items() if value is not None}
    if path == ("base",) and chosen and not any(chosen | set(under) <= kind for kind in _BASE_KINDS):
        under = {}
    merged = dict(under)
    for key, value in over.items():
        if isinstance(value, dict):
            inherited = under.get(key)
            merged[key] = _merge(inherited if isinstance(inherited, dict) else {}, value, blank, (*path, key))
        elif value is not None:
            merged[key] = value
        elif path == ("components",) and (*path, key) in blank and key not in under:
            merged[key] = {}  # a bare `devtools:` asks for it, since there is none to remove
        else:
            merged.pop(key, None)
    return merged


def _layers(path: Path, trail: tuple[Path, ...], done: dict[Path, Document]) -> None:
    """Add the file to `done`, after all that it extends."""
    document = yamlfile.read(path)
    _anchor(document, path.parent)
    where, names = document.where(("extends",)), document.data.pop("extends", None) or []
    for name in names if isinstance(names, list) else [names]:
        extended = find(str(name), path, where)
        if extended in (*trail, path):
            circle = " -> ".join(p.stem for p in (*trail, path, extended))
            raise BadInput(f"{where}: `extends` goes in a cycle: {circle}.", "Remove one of those links.")
        if len(done) + len(trail) > _MOST_FILES:
            raise BadInput(f"{where}: `extends` reaches more than {_MOST_FILES} files.", "Combine some of them.")
        if extended not in done:
            _layers(extended, (*trail, path), done)
    done[path] = document


def merged(path: Path, overrides: Sequence[Override]) -> Document:
    documents: dict[Path, Document] = {}
    _layers(path, (), documents)
    given = [override.document() for override in overrides]
    for document in given:
        _anchor(document, Path.cwd())
    result = Document({})
    for document in (*documents.values(), *given):
        result.data = _merge(result.data, document.data, document.blank)
        result.places |= document.places
    for override in overrides:  # a misspelt key may be anywhere on its way
        for length in range(1, len(override.path)):
            result.places.setdefault(override.path[:length], override.text)
    return result


def of_project() -> list[str]:
    """What --all means: a project that has recipes does not want to pay for the shipped ones too."""
    known = available()
    return sorted(name for name, path in known.items() if path.parent == Path("recipes").absolute()) or sorted(known)
