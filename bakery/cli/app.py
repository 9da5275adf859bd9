"""What all commands share: the options that work before or after a command, and printing.

Commands import their work inside the function, so that --help and completion load almost nothing.
"""

import functools
import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from bakery.aws import Cloud
    from bakery.core.settings import Settings

Command = TypeVar("Command", bound=Callable[..., None])

Image = Annotated[str, typer.Argument(help="RECIPE, RECIPE:CHANNEL, RECIPE:VERSION, an AMI name or an AMI id.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead.")]

_SHARED: dict[str, tuple[Any, Any]] = {
    "local": (Annotated[bool, typer.Option("--local", help="Use the local cloud, not AWS.")], False),
    "region": (Annotated[str | None, typer.Option("--region", metavar="REGION", help="AWS region.")], None),
    "profile": (Annotated[str | None, typer.Option("--profile", metavar="NAME", help="AWS profile.")], None),
    "json": (Annotated[bool, typer.Option("--json", help="Print the result as JSON.")], False),
    "debug": (Annotated[bool, typer.Option("--debug", help="Show commands and tracebacks.")], False),
}


@dataclass
class Invocation:
    json: bool = False
    debug: bool = False
    flags: dict[str, Any] = field(default_factory=dict)  # those that are settings
    _cloud: "Cloud | None" = None

    def absorb(self, json: bool, debug: bool, **flags: Any) -> None:
        self.json |= json
        self.debug |= debug
        self.flags |= {name: value for name, value in flags.items() if value}
        if debug:
            logging.getLogger("bakery").setLevel(logging.DEBUG)

    def settings(self, **more: Any) -> "Settings":
        from bakery.core import settings

        return settings.load(**{**self.flags, **more})

    def cloud(self) -> "Cloud":
        from bakery import api

        self._cloud = self._cloud or api.connect(self.settings())
        return self._cloud

    def show(self, data: Any, text: str) -> None:
        """The result, on standard output."""
        if output := json.dumps(data, indent=2, ensure_ascii=False) if self.json else text:
            print(output)


this = Invocation()


def _with_shared_options(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def wrapper(**arguments: Any) -> None:
        this.absorb(**{name: arguments.pop(name) for name in _SHARED})
        function(**arguments)

    signature = inspect.signature(function)
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        for name, (annotation, default) in _SHARED.items()
    ]
    wrapper.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *shared])  # type: ignore[attr-defined]
    wrapper.__annotations__ = function.__annotations__ | {name: kind for name, (kind, _) in _SHARED.items()}
    return wrapper


def group(help: str, parent: typer.Typer | None = None, name: str = "") -> typer.Typer:
    commands = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=parent is None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands.callback(help=help)(_with_shared_options(lambda: None))
    if parent:
        parent.add_typer(commands, name=name)
    return commands


app = group("Bake, test and release AWS machine images for EFA and NCCL.")


def command(parent: typer.Typer = app, name: str | None = None) -> Callable[[Command], Command]:
    def register(function: Command) -> Command:
        parent.command(name)(_with_shared_options(function))
        return function

    return register


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain columns that are never cut or wrapped, so that ids can be copied and grepped."""
    cells = [[heading.upper() for heading in headings]]
    cells += [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def confirm(question: str, yes: bool) -> None:
    from bakery.core.errors import BadInput, BakeryError

    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput(f"{question} There is no terminal to ask on.", "Pass --yes to go ahead.")
    if not typer.confirm(question, err=True):
        raise BakeryError("Nothing was changed.")
