"""What all commands share: the options that work before or after a command, and printing.

Commands import their work inside the function, so that --help and completion load almost nothing.
"""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from bakery.cli import listing
from bakery.core import progress, redact
from bakery.core.errors import BadInput, BakeryError
from bakery.core.printable import printable

if TYPE_CHECKING:
    from bakery.aws import Cloud
    from bakery.core.settings import Settings

Command = TypeVar("Command", bound=Callable[..., None])

_SLICE = 1 << 20

Image = Annotated[str, typer.Argument(help="RECIPE, RECIPE:CHANNEL, RECIPE:VERSION, an AMI name or an AMI id.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do it, and do not ask first.")]


class Invocation:
    """The command that is running: the shared options that it was given, and its connection."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the command before, for a process that runs several."""
        self.json = False
        self.debug = False
        self.flags: dict[str, Any] = {}  # the options that are settings
        self._cloud: Cloud | None = None

    def settings(self, **more: Any) -> "Settings":
        """The settings in force, with `more` as further flags."""
        from bakery.core import settings

        return settings.load(**(self.flags | more))

    def cloud(self) -> "Cloud":
        """The connection to AWS or to the local cloud, made on first use."""
        from bakery import api

        if self._cloud is None:
            self._cloud = api.connect(self.settings())
        return self._cloud

    def show(self, data: Any, text: str) -> None:
        """Print the command's result with secrets masked: `data` under --json, and otherwise `text`."""
        if self.json:
            print(redact.document(json.dumps(data, indent=2, ensure_ascii=False)))
        elif text:
            print(redact.result(text))

    def show_unmasked(self, data: Any, text: str) -> None:
        """As `show`, for a result that is of use only as it is, such as the output of the user's own command."""
        if self.json:
            _print_json(data)
        elif text:
            print(text)


def _print_json(data: Any) -> None:
    """In slices, since escapes can make a command's output six times as long, and `print` would copy it twice."""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(data):
        for start in range(0, len(piece), _SLICE):
            sys.stdout.write(piece[start : start + _SLICE])
    print()


this = Invocation()


def _take_shared_option(option: typer.CallbackParam, value: Any) -> None:
    """Typer calls this for the root, the group and the command in turn, also with options that were not given."""
    if not value:
        return
    if option.name == "json":
        this.json = True
    elif option.name == "debug":
        this.debug = True
        logging.getLogger("bakery").setLevel(logging.DEBUG)
    else:
        this.flags[str(option.name)] = value


def _shared(flag: str, meaning: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=meaning, metavar=metavar, callback=_take_shared_option, expose_value=False)


@cache
def _shared_options() -> list[Any]:
    """The options of every command and group. Typer makes options only from a function, so here is one."""
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def declare(
        local: Annotated[bool, _shared("--local", "Use the local cloud, not AWS.")] = False,
        region: Annotated[str | None, _shared("--region", "AWS region.", "REGION")] = None,
        profile: Annotated[str | None, _shared("--profile", "AWS profile.", "NAME")] = None,
        json: Annotated[bool, _shared("--json", "Print the result as JSON.")] = False,
        debug: Annotated[bool, _shared("--debug", "Show commands and tracebacks.")] = False,
    ) -> None: ...

    return typer.main.get_command(holder).params


class _Command(TyperCommand):
    def __init__(self, *, params: list[Any], **attributes: Any) -> None:
        for parameter in params:
            if "Default:" in (parameter.help or ""):  # which the manual's tables show too
                parameter.show_default = False
        super().__init__(params=params + _shared_options(), **attributes)

    def invoke(self, ctx: Any) -> Any:
        """Run the command. Typer turns Ctrl-C into an exit code without a word."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            progress.note("The command was interrupted.")
            raise


class _Group(TyperGroup):
    def __init__(self, *, params: list[Any], **attributes: Any) -> None:
        super().__init__(params=params + _shared_options(), **attributes)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands. Typer would cut each summary off at the end of its line."""
        sections = {"Commands": list(self.commands)} if ctx.parent else listing.by_job(self.commands)
        width = max(map(len, self.commands))  # so that the summaries of all sections line up
        for heading, names in sections.items():
            rows = [(name.ljust(width), listing.summary(self.commands[name].help or "")) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


def group(summary: str, parent: typer.Typer | None = None, name: str = "") -> typer.Typer:
    """A group of commands, which `parent` offers under `name`."""
    commands = typer.Typer(
        cls=_Group,
        help=summary,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=parent is None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if parent:
        parent.add_typer(commands, name=name)
    return commands


app = group("Bake, test and release AWS machine images for EFA and NCCL.")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"bakery {metadata.version('efa-bakery')}")
        raise typer.Exit


@app.callback(
    epilog="`bakery COMMAND --help` explains a command, and `bakery docs` lists the pages of the manual. "
    "If you are new to bakery, start with `bakery docs tutorial`."
)
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print bakery's version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None: ...


def command(parent: typer.Typer = app, name: str | None = None) -> Callable[[Command], Command]:
    """A decorator that makes a function a command of `parent`, with the shared options."""
    return parent.command(name, cls=_Command)


def _cell(value: object) -> str:
    """A value as one line of plain text. A newline or an escape code in a user's text could fake a row."""
    if value in (None, ""):
        return "-"
    return printable(str(value))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain columns that are never cut or wrapped, so that ids can be copied and grepped."""
    lines = [[heading.upper() for heading in headings]]
    lines += [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def confirm(question: str, yes: bool) -> None:
    """Raise unless the user passed --yes or agrees on the terminal."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput(f"{question} There is no terminal to ask on.", "Pass --yes to go ahead.")
    if not typer.confirm(question, err=True):
        raise BakeryError("Nothing was changed.")
