"""What changed between two images, and how that is printed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bakery.core import redact
from bakery.core.files import Json
from bakery.core.printable import printable
from bakery.registry.manifest import GitState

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

# Roles and files come before the lists of packages, which are long and seldom hold the cause.
_FIRST_OF_PACKAGES = "system"
_FILES = "Roles, scripts and files"

# The limits of a brief diff, which is part of something else.
_BRIEF_CHANGES = 25  # of each section
_BRIEF_LINES = 60  # of roles, scripts and files
_BRIEF_WIDTH = 200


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
class Commits:
    """The checkouts from which two images were baked. One that was baked outside a repository has None."""

    old: GitState | None
    new: GitState | None
    parent: str | None = None  # the recipe's name, if the two are parents of the images compared

    def summary(self) -> Json:
        return {"from": self.old.plain() if self.old else None, "to": self.new.plain() if self.new else None}

    def __str__(self) -> str:
        title = f"Commits of {self.parent}" if self.parent else "Commits"
        return f"{title}: {_checkout(self.old)} -> {_checkout(self.new)}"


def _checkout(state: GitState | None) -> str:
    if state is None:
        return "none"
    return f"{state.commit} (dirty: with uncommitted changes)" if state.dirty else state.commit


@dataclass(frozen=True)
class FileChange:
    """A script, a file of one of the user's roles, or one of a recipe's `files`, that differs."""

    name: str
    parent: str | None  # the recipe's name, if the change came through a parent
    change: Literal["added", "removed", "changed"]
    patch: str | None  # a unified diff
    note: str | None  # why there is no patch, and what differs beside the text

    def summary(self) -> Json:
        return {"name": self.name, "parent": self.parent, "change": self.change, "diff": self.patch, "note": self.note}

    def lines(self) -> list[str]:
        lines = []
        if self.note:
            name = f"{self.parent}: {self.name}" if self.parent else self.name
            lines.append(printable(f"{name} is {self.change}: {self.note}"))
        if self.patch:
            lines += [printable(line, spared="\t") for line in self.patch.removesuffix("\n").split("\n")]
        return lines


@dataclass(frozen=True)
class Diff:
    """The changes from the image named `old` to the one named `new`."""

    old: str
    new: str
    changes: dict[str, list[Change]]  # under the keys of `SECTIONS`
    commits: Commits
    parents_commits: Sequence[Commits] = ()
    files: Sequence[FileChange] = ()
    notes: Sequence[str] = ()  # what could not be compared

    def titled(self) -> dict[str, list[Change]]:
        """The sections that have changes, by their titles."""
        return {SECTIONS[section]: changes for section, changes in self.changes.items() if changes}

    def count(self) -> int:
        return sum(len(changes) for changes in self.changes.values()) + len(self.files)

    def summary(self) -> Json:
        summary: Json = {"from": self.old, "to": self.new}
        for section, changes in self.changes.items():
            summary[section] = [{"name": change.name, "from": change.old, "to": change.new} for change in changes]
        return summary | {
            "commits": self.commits.summary(),
            "parent_commits": [{"parent": each.parent, **each.summary()} for each in self.parents_commits],
            "files": [file.summary() for file in self.files],
            "notes": list(self.notes),
        }

    def text(self, brief: bool = False) -> str:
        """The diff for a terminal. A `brief` one cuts long lists and lines, and says how to see the rest."""
        lines = [f"{self.old} -> {self.new}", *map(printable, self._commit_lines())]
        for title, changes in self._sections():
            lines.append(f"{title}:")
            if title == _FILES:
                lines += self._file_lines(brief)
            else:
                shown = [printable(str(change)) for change in changes]
                lines += [f"  {line}" for line in (self._cut(shown, _BRIEF_CHANGES) if brief else shown)]
        return "\n".join([*lines, *map(printable, self._last_words())])

    def markdown(self, brief: bool = False) -> str:
        """As `text`, in Markdown."""
        blocks = [f"### {self.old} → {self.new}", *map(markdown_text, self._commit_lines())]
        for title, changes in self._sections():
            if title == _FILES:
                blocks += [f"{title}:", _fenced(self._file_lines(brief))]
            else:
                blocks += self._table(title, changes, brief)
        return "\n\n".join([*blocks, *map(markdown_text, self._last_words())])

    def _commit_lines(self) -> list[str]:
        return [str(commits) for commits in (self.commits, *self.parents_commits) if commits.old or commits.new]

    def _sections(self) -> Iterator[tuple[str, list[Change]]]:
        """The title and changes of each section that has any. That of the files has only its title here."""
        for section, changes in self.changes.items():
            if section == _FIRST_OF_PACKAGES and self.files:
                yield _FILES, []
            if changes:
                yield SECTIONS[section], changes

    def _file_lines(self, brief: bool) -> list[str]:
        lines = [line for file in self.files for line in file.lines()]
        return self._cut(lines, _BRIEF_LINES) if brief else lines

    def _table(self, title: str, changes: list[Change], brief: bool) -> list[str]:
        shown = changes[:_BRIEF_CHANGES] if brief else changes
        rows = [f"| {title} | From | To |", "| --- | --- | --- |"]
        for change in shown:
            cells = [change.name, change.old or "", change.new or ""]
            rows.append(markdown_row(*(map(_narrowed, cells) if brief else cells)))
        if len(shown) < len(changes):
            return ["\n".join(rows), self._rest(len(changes) - len(shown))]
        return ["\n".join(rows)]

    def _cut(self, lines: list[str], most: int) -> list[str]:
        shown = [_narrowed(line) for line in lines[:most]]
        if len(lines) > most:
            shown.append(self._rest(len(lines) - most))
        return shown

    def _rest(self, count: int) -> str:
        return f"... and {count} more, which `bakery diff {self.old} {self.new}` shows."

    def _last_words(self) -> list[str]:
        return [*self.notes] if self.count() else [*self.notes, "No differences."]


def _narrowed(line: str) -> str:
    """The line's start. It is masked first, since a part of a secret would no longer be recognised."""
    masked = redact.result(line)
    return masked if len(masked) <= _BRIEF_WIDTH else f"{masked[:_BRIEF_WIDTH]}..."


def _fenced(lines: list[str]) -> str:
    """A block of code, which no backticks inside it can end."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}diff\n{text}\n{fence}"


def markdown_text(text: str) -> str:
    """Users' text with an entity for every mark that Markdown or HTML could act on."""
    return printable("".join(f"&#{ord(char)};" if char in "\\`*[]<>|&~$@#\n\r" else char for char in text))


def markdown_row(*cells: str | None) -> str:
    """A row of a Markdown table, whatever its cells hold."""
    return "| " + " | ".join(markdown_text(cell or "") for cell in cells) + " |"
