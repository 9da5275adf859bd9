"""Rewrites the generated parts of docs/ from the code. With --check, fails if one is out of date."""

import json
import re
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bakery.catalog.gpus import GPUS
from bakery.catalog.instance_types import TYPES
from bakery.cli import main  # noqa: F401 (it adds the commands)
from bakery.cli.app import app
from bakery.core.settings import Settings
from bakery.experiment.definition import Experiment
from bakery.recipe.model import RecipeFile
from bakery.recipe.rules import RULES

DOCS = Path(__file__).resolve().parent.parent / "docs"
SHARED = ("local", "region", "profile", "json", "debug")


def table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headings, ("---",) * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def meaning(field: FieldInfo) -> str:
    words = [field.description or ""]
    literals = [kind for kind in (field.annotation, *typing.get_args(field.annotation)) if is_literal(kind)]
    if literals and len(choices := typing.get_args(literals[0])) > 1:
        words.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
    if field.is_required():
        words.append("Required.")
    elif isinstance(field.default, str | int | float) and field.default != "":
        words.append(f"Default: `{field.default if isinstance(field.default, str) else json.dumps(field.default)}`.")
    return " ".join(words)


def is_literal(kind: Any) -> bool:
    return typing.get_origin(kind) is typing.Literal


def keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield f"`{key}`", meaning(field)
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys(kind, f"{key}.NAME." if typing.get_origin(field.annotation) is dict else f"{key}.")


def commands(command: Any, path: str) -> Iterator[str]:
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")
    if hasattr(command, "commands"):
        return
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    words = [p.name.upper() if p.required else f"[{p.name.upper()}]" for p in arguments]
    options = [p for p in command.params if p not in arguments and p.name not in SHARED]
    rows = [(f"`{' '.join(filter(None, (p.opts[0], p.metavar)))}`", p.help or "") for p in options]
    yield f"## {' '.join([path, *words])}\n\n{command.help}\n" + (
        "\n" + table(("Option", "Meaning"), rows) if rows else ""
    )


def rules() -> str:
    rows = ((f"`{rule.name}`", rule.test.__doc__ or "", rule.source) for rule in RULES)
    return table(("Rule", "What it asks", "Source"), rows)


def gpus() -> str:
    rows = []
    for name, gpu in GPUS.items():
        families = dict.fromkeys(kind.family for kind in TYPES.values() if kind.gpu == gpu)
        driver, cuda = span(gpu.first_driver, gpu.last_driver), span(gpu.first_cuda, gpu.last_cuda)
        rows.append((name.removeprefix("NVIDIA "), ", ".join(families), driver, cuda, span(gpu.first_nccl, None)))
    return table(("GPU", "Families", "Driver", "CUDA", "NCCL"), rows)


def span(first: str, last: str | None) -> str:
    if first == "0":
        return f"up to {last}" if last else "any"
    return f"{first} to {last}" if last else f"from {first}"


PARTS: dict[str, Callable[[], str]] = {
    "settings": lambda: table(("Setting", "Meaning"), keys(Settings)),
    "recipe keys": lambda: table(("Key", "Meaning"), keys(RecipeFile)),
    "experiment keys": lambda: table(("Key", "Meaning"), keys(Experiment)),
    "rules": rules,
    "gpus": gpus,
    "commands": lambda: "\n".join(commands(typer.main.get_command(app), "bakery")),
}


def current(page: str) -> str:
    pattern = r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{PARTS[found[2]]()}{found[3]}", page, flags=re.DOTALL)


if __name__ == "__main__":
    wanted = {path: current(path.read_text()) for path in DOCS.glob("*.md")}
    stale = [path for path, text in wanted.items() if not path.exists() or path.read_text() != text]
    if "--check" in sys.argv and stale:
        sys.exit(f"Out of date: {', '.join(path.name for path in stale)}. Run `make docs`.")
    for path in stale:
        path.write_text(wanted[path])
