"""The scripts of gates' commands, kept by digest, so that a folder without the recipe can run its gates."""

from collections.abc import Iterable

from pydantic import Field

from bakery.core.errors import BadInput
from bakery.recipe.command import Command
from bakery.recipe.gate import Gate
from bakery.registry.document import Document
from bakery.registry.record import Record


class ScriptFile(Document):
    """One file that a command names."""

    content: str = Field(description="Its text.")
    word: str = Field(description="The word of the command that names it.")


class Scripts(Document):
    """The files of one command."""

    files: list[ScriptFile] = Field(description="Each file that goes to the nodes with the command.")


def _key(recipe: str, command: Command) -> str:
    return f"recipes/{recipe}/commands/{command.digest}.json"


def keep(record: Record, recipe: str, gates: Iterable[Gate]) -> None:
    """Store the files of these gates' commands, but for those that may hold a secret."""
    for gate in gates:
        command = gate.command
        if command and command.files and not command.may_hold_secret:
            files = [ScriptFile(word=word, content=text) for word, text in command.files.items()]
            record.write(_key(recipe, command), Scripts(files=files).plain())


def restored(record: Record, recipe: str, gate: Gate) -> Gate:
    """The gate as it can be run. One that comes from a manifest or verdict gets its command's files back."""
    if gate.command is None or gate.command.is_whole:
        return gate
    remedy = f"Run this in the project that has the recipe {recipe}."
    key = _key(recipe, gate.command)
    if data := record.read(key, remedy):
        files = Scripts.parse(data, record.url(key), remedy).files
        command = Command.of(gate.command.line, {file.word: file.content for file in files})
        if command == gate.command:
            return gate.model_copy(update={"command": command})
    cause = (
        f"The gate runs `{gate.command}`, whose text is not in the record: bakery keeps none that may hold a secret."
    )
    raise BadInput(cause, remedy)
