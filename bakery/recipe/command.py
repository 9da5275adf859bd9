"""A user's own command, with the files of this machine that it names and that go to the nodes with it."""

import hashlib
import json
import os
import re
import shlex
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator

from bakery.core import files, redact, secret_hints
from bakery.core.errors import BadInput

# One word of a shell command, with its quotes.
_WORD = re.compile(r"""(?:[^\s;&|<>()'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""")
_NEARBY = ("./", "../")
_SCRIPT_SUFFIXES = (".sh", ".py")
# `NAME=VALUE` or `--name VALUE`, with a value that is written out.
_SETTING = re.compile(r"""(?<![\w-])(--[\w-]++[ =]|\w++=)["']?([^\s"'$;&|]+)""")


@dataclass(frozen=True)
class Command:
    """A line of shell and its files. Two are equal if the line and the files' texts are."""

    line: str = field(compare=False)
    digest: str
    files: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)  # texts, by the line's words
    is_private: bool = field(default=False, compare=False)  # the mode of one of its files keeps others from reading it

    @classmethod
    def of(cls, line: str, texts: Mapping[str, str]) -> Self:
        """The command with these files. The secrets that it writes out are masked from now on."""
        for text in (line, *texts.values()):
            _remember_secrets(text)
        return cls(line, _digest(line, texts), texts)

    @classmethod
    def read(cls, line: str, folder: Path) -> Self:
        """The command as somebody wrote it in `folder`, with the files that it names there as they are now."""
        line = line.strip()
        if not line or "\0" in line:
            raise BadInput("The command is empty, or is not text.", "Give a script, such as ./train.sh, or shell.")
        if os.path.isfile(folder / line) and not _is_on_the_image(line, folder):  # its name may hold spaces
            line = shlex.quote(line)
        texts = {word: _script_text(folder / word) for _, word in _possible_files(line) if _is_sent(word, folder)}
        is_private = any(not (folder / word).stat().st_mode & stat.S_IROTH for word in texts)
        return replace(cls.of(line, texts), is_private=is_private)

    @property
    def is_whole(self) -> bool:
        """Whether it can be run. A manifest or verdict holds only the digest and what may be shown of the line."""
        return self.digest == _digest(self.line, self.files)

    @property
    def program(self) -> str:
        """The line's first word."""
        return next((word for _, word in _words(self.line)), "")

    @property
    def lacks_its_script(self) -> bool:
        """Whether it starts with a path such as ./train.sh, where there was no file to send."""
        return self.program.startswith(_NEARBY) and self.program not in self.files

    @property
    def may_hold_secret(self) -> bool:
        """Whether its files have to stay out of the record, by the rules for a BuildSpec's."""
        if self.is_private or any(map(redact.is_secret_file, self.files)):
            return True
        return any(map(secret_hints.may_hold_secret, (self.line, *self.files.values())))

    @property
    def shown(self) -> str:
        """The line as it may be shown or stored."""
        if not secret_hints.may_hold_secret(self.line):
            return self.line
        if "=" in self.program:
            return redact.MASK
        return redact.text(f"{self.program} {redact.MASK}")

    def with_files_at(self, place: Callable[[str], str]) -> str:
        """The line with each word that names one of its files replaced by the shell that `place` gives for it."""
        line = self.line
        for match, word in reversed(list(_possible_files(line))):
            if word in self.files:
                line = line[: match.start()] + place(word) + line[match.end() :]
        return line

    def __str__(self) -> str:
        return self.shown


@dataclass(frozen=True)
class WrittenCommand:
    """A recipe's `command` before its files are read, with the folder of the file that wrote it."""

    line: str
    folder: Path


def _digest(line: str, texts: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps([line, sorted(texts.items())]).encode()).hexdigest()


def _words(line: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each word's place in the line, and the word without its quotes."""
    for match in _WORD.finditer(line):
        yield match, "".join(shlex.split(match[0]))


def _possible_files(line: str) -> Iterator[tuple[re.Match[str], str]]:
    """The words that may name a file to send: the program, a script, or a path that starts with a dot.

    Any other word is left alone, so that `cat speed.txt` reads the image's file although the recipe has its source.
    """
    for index, (match, word) in enumerate(_words(line)):
        if word == "cd":  # what follows is relative to a folder of the image
            return
        if index == 0 or word.startswith(_NEARBY) or word.endswith(_SCRIPT_SUFFIXES):
            yield match, word


def _is_sent(word: str, folder: Path) -> bool:
    return os.path.isfile(folder / word) and not _is_on_the_image(word, folder)


def _is_on_the_image(word: str, folder: Path) -> bool:
    """Whether the word is an absolute path that leads out of the folder. This machine has a /bin/true as well."""
    is_in_the_folder = folder != folder.parent and Path(word).is_relative_to(folder)
    return os.path.isabs(word) and not is_in_the_folder


def _script_text(path: Path) -> str:
    """The file as it is run, whichever way it was saved."""
    remedy = "Save a script as UTF-8. Put a program or data on the image with `files`, and name its path there."
    try:
        text = files.read_text(path)
    except BadInput as error:
        raise BadInput(error.message, remedy) from None
    if "\0" in text:
        raise BadInput(f"{path} is not text.", remedy)
    return text if text.endswith("\n") else f"{text}\n"


def _remember_secrets(text: str) -> None:
    """A job may print its own arguments and variables."""
    for name, value in _SETTING.findall(text):
        if redact.is_secret(name, value) and redact.is_distinctive(value):
            redact.remember(value)
    redact.remember(*redact.secrets_in(text))


def _validate(given: Any) -> Command:
    if isinstance(given, Command):
        return given
    if isinstance(given, str):
        given = WrittenCommand(given, Path.cwd())
    if not isinstance(given, WrittenCommand):
        raise ValueError("expected one text, such as ./train.sh --steps 100.")
    try:
        return Command.read(given.line, given.folder)
    except BadInput as error:  # pydantic adds the place to a ValueError
        raise ValueError(f"{error.message} {error.remedy}") from None


CommandOption = Annotated[
    Command, PlainValidator(_validate, json_schema_input_type=str), PlainSerializer(str, return_type=str)
]
