"""The recipe key `scripts`: its entries, their names, and their text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bakery.catalog.formats import AnyCase, Name, Text
from bakery.core import files
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.validation import Model
from bakery.core.yamlfile import YamlDocument
from bakery.recipe.key_hints import OF_A_SCRIPT

User = Literal["root", "login"]


class Script(Model):
    """One entry of `scripts`. A plain path stands for `{file: PATH}`."""

    key_hints = OF_A_SCRIPT

    file: Path | None = Field(None, description="The script's file.")
    run: Text | None = Field(None, description="The script's text, in place of a file.")
    user: Annotated[User, AnyCase] = Field("root", description="Who runs it: root, or the system's login user.")
    name: Name | None = Field(None, description="Its name in messages. Default: the file's, or run-1, run-2...")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.run is None):
            raise ValueError("give either `file` or `run`.")
        return self

    def text(self) -> str:
        """The script as it is run, whichever way its file was saved."""
        text = files.read_text(self.file) if self.file else str(self.run)
        return text if text.endswith("\n") else f"{text}\n"


def spelt_out(entry: Any) -> Any:
    """An entry as a map, if it was written as a plain path."""
    return {"file": entry} if isinstance(entry, str) else entry


def by_name(scripts: Sequence[Script]) -> dict[str, Script]:
    """The scripts in their order, each under a name of its own that is also its file's name on the builder."""
    named: dict[str, Script] = {}
    unnamed = 0
    for script in scripts:
        if script.name:
            wanted = script.name
        elif script.file:
            wanted = re.sub(r"[^\w.+ -]", "_", script.file.name)
        else:
            unnamed += 1
            wanted = f"run-{unnamed}"
        name = wanted
        repeats = 1
        while name in named:
            repeats += 1
            name = f"{wanted}-{repeats}"
        named[name] = script
    return named


def portable(scripts: Sequence[Script]) -> list[Json]:
    """The scripts as plain data. Their text is left to the stored BuildSpec, which heeds its secrets."""
    return [{"name": name, "user": script.user} for name, script in by_name(scripts).items()]


def require_files(scripts: Sequence[Script], document: YamlDocument) -> None:
    """Refuse an entry whose file is missing."""
    for index, script in enumerate(scripts):
        if script.file is None or script.file.is_file():
            continue
        where = document.where(("scripts", index))
        if script.file.is_dir():
            raise BadInput(f"{where}: {script.file} is a folder.", "List each of its scripts, in their order.")
        remedy = "Paths are relative to the recipe's file. For a command, or a script with arguments, write `run: ...`."
        raise BadInput(f"{where}: {script.file} does not exist.", remedy)
