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

from bakery.catalog import loader, tables
from bakery.catalog.component import Component
from bakery.catalog.definition import ComponentFile
from bakery.catalog.gpus import Gpu
from bakery.catalog.instance_types import TypeRow, family_of
from bakery.catalog.systems import System
from bakery.cli import main  # noqa: F401 (it adds the commands)
from bakery.cli.app import app
from bakery.core.settings import Settings
from bakery.experiment.definition import Experiment
from bakery.recipe import rules, schema
from bakery.registry.bisections import Bisection
from bakery.registry.claims import ClaimFile
from bakery.registry.copies import CopyFile
from bakery.registry.document import Document
from bakery.registry.ledger import Ledger
from bakery.registry.manifest import Manifest
from bakery.registry.results import Result
from bakery.registry.scans import Scan
from bakery.registry.screenings import Screening
from bakery.registry.verdicts import Verdict
from bakery.registry.witness import Witness

DOCS = Path(__file__).resolve().parent.parent / "docs"
SHARED = ("local", "region", "profile", "json", "debug")


def table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    """A table in Markdown."""
    lines = [headings, ("---",) * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def types_in(annotation: Any) -> Iterator[Any]:
    """The annotation, and all that is nested in it through unions, containers and `Annotated`."""
    yield annotation
    if typing.get_origin(annotation) is not typing.Literal:
        for argument in typing.get_args(annotation):
            yield from types_in(argument)


def meaning(field: FieldInfo) -> str:
    """A key's description, with its choices and its default."""
    words = [field.description or ""]
    for kind in types_in(field.annotation):
        choices = typing.get_args(kind)
        is_a_key = typing.get_origin(field.annotation) is dict
        if typing.get_origin(kind) is typing.Literal and len(choices) > 1 and not is_a_key:
            lead = "Any of" if typing.get_origin(field.annotation) is tuple else "One of"
            words.append(f"{lead} {', '.join(f'`{choice}`' for choice in choices)}.")
    if field.is_required():
        words.append("Required.")
    elif isinstance(field.default, str | int | float) and field.default != "":
        default = field.default if isinstance(field.default, str) else json.dumps(field.default)
        words.append(f"Default: `{default}`.")
    return " ".join(words)


def keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A row for each key of the model, and of the models inside it."""
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield f"`{key}`", meaning(field)
        if key == "gates":  # each has the keys of `gate`
            continue
        inner_prefix = f"{key}.NAME." if typing.get_origin(field.annotation) is dict else f"{key}."
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys(kind, inner_prefix)


def columns(model: type[BaseModel], defaults: dict[str, str] | None = None) -> str:
    """The keys of a row of catalog.yaml. `defaults` are those that are filled in before validation."""
    rows = dict(row for row in keys(model) if row[0] != "`name`")
    for key, default in (defaults or {}).items():
        rows[f"`{key}`"] = rows[f"`{key}`"].replace("Required.", f"Default: {default}.")
    return table(("Key", "Meaning"), rows.items())


def argument_usage(argument: Any) -> str:
    """An argument's name as the help has it, in brackets if it may be left out."""
    name: str = (argument.metavar or argument.name).strip("[]").upper()
    return name if argument.required else f"[{name}]"


def option_meaning(option: Any) -> str:
    """An option's help, with the values that it takes if there is a list of them."""
    words = [option.help or ""]
    if choices := option.type_descriptor.choices:
        words.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
        if option.default:
            words.append(f"Default: `{option.default}`.")
    return " ".join(words)


def commands(command: Any, path: str) -> Iterator[str]:
    """A section for the command, or for each command of a group."""
    if hasattr(command, "commands"):
        for name, child in command.commands.items():
            yield from commands(child, f"{path} {name}")
        return
    words = [path]
    rows = []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            words.append(argument_usage(parameter))
        elif parameter.name not in SHARED:
            usage = f"{parameter.opts[0]} {parameter.metavar}" if parameter.metavar else parameter.opts[0]
            rows.append((f"`{usage}`", option_meaning(parameter)))
    section = f"## {' '.join(words)}\n\n{command.help}\n"
    if rows:
        section += "\n" + table(("Option", "Meaning"), rows)
    yield section


def shipped_components() -> dict[str, type[Component]]:
    return {name: loader.load(folder) for name, folder in loader.shipped_folders().items()}


def rule_table() -> str:
    all_rules = rules.with_those_of(kind.definition for kind in shipped_components().values())
    rows = ((f"`{rule.name}`", rule.description, rule.source) for rule in all_rules)
    return table(("Rule", "What it asks", "Source"), rows)


def component_table() -> str:
    definitions = sorted((kind.definition for kind in shipped_components().values()), key=lambda each: each.order)
    rows = (
        (f"`{each.name}`", str(each.order), ", ".join(each.meta.requires), each.meta.in_a_child, each.meta.logic or "")
        for each in definitions
    )
    return table(("Component", "`order`", "`requires`", "`in_a_child`", "`logic`"), rows)


def gpu_table() -> str:
    known = tables.shipped()
    types = known.instance_types(known.instance_type_names())
    rows = []
    for gpu in known.gpus.values():
        families = dict.fromkeys(family_of(kind.name) for kind in types if kind.gpu == gpu)
        spans = (span(gpu.min_driver, gpu.max_driver), span(gpu.min_cuda, gpu.max_cuda), span(gpu.min_nccl, None))
        rows.append((gpu.name, ", ".join(families), *spans))
    return table(("GPU", "Families", "Driver", "CUDA", "NCCL"), rows)


def span(first: str | None, last: str | None) -> str:
    if first is None:
        return f"up to {last}" if last else "any"
    return f"{first} to {last}" if last else f"from {first}"


def stored_keys(model: type[Document], prefix: str, shown: set[type]) -> Iterator[tuple[str, ...]]:
    """A row for each key of a stored document. The keys of a part that is already in `shown` are not repeated."""
    shown.add(model)
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        optional = "" if field.is_required() else " Optional."
        yield f"`{key}`", f"{field.description}{optional}"
        for kind in types_in(field.annotation):
            if typing.get_origin(kind) is list:
                key += "[]"
            elif typing.get_origin(kind) is dict:
                key += ".NAME"
            elif isinstance(kind, type) and issubclass(kind, Document) and kind not in shown:
                yield from stored_keys(kind, f"{key}.", shown)


def stored_table(model: type[Document]) -> str:
    return table(("Key", "Meaning"), stored_keys(model, "", set()))


PARTS: dict[str, Callable[[], str]] = {
    "settings": lambda: table(("Setting", "Meaning"), keys(Settings)),
    "recipe keys": lambda: table(("Key", "Meaning"), keys(schema.model_with(shipped_components()))),
    "experiment keys": lambda: table(("Key", "Meaning"), keys(Experiment)),
    "component keys": lambda: table(("Key", "Meaning"), keys(ComponentFile)),
    "shipped components": component_table,
    "gpu keys": lambda: columns(Gpu),
    "instance type keys": lambda: columns(TypeRow),
    "system keys": lambda: columns(System, {"title": "its key", "libstdcxx": "as `gcc`"}),
    "manifest keys": lambda: stored_table(Manifest),
    "result keys": lambda: stored_table(Result),
    "verdict keys": lambda: stored_table(Verdict),
    "scan keys": lambda: stored_table(Scan),
    "screening keys": lambda: stored_table(Screening),
    "bisection keys": lambda: stored_table(Bisection),
    "ledger keys": lambda: stored_table(Ledger),
    "copies keys": lambda: stored_table(CopyFile),
    "claims keys": lambda: stored_table(ClaimFile),
    "witness keys": lambda: stored_table(Witness),
    "rules": rule_table,
    "gpus": gpu_table,
    "commands": lambda: "\n".join(commands(typer.main.get_command(app), "bakery")),
}


def current(page: str) -> str:
    """The page with each generated part as the code has it now."""
    pattern = r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{PARTS[found[2]]()}{found[3]}", page, flags=re.DOTALL)


if __name__ == "__main__":
    wanted = {path: current(path.read_text()) for path in DOCS.glob("*.md")}
    stale = [path for path, text in wanted.items() if path.read_text() != text]
    if "--check" in sys.argv and stale:
        sys.exit(f"Out of date: {', '.join(path.name for path in stale)}. Run `make docs`.")
    for path in stale:
        path.write_text(wanted[path])
