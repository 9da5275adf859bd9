"""What is known of a bake's roles once their dependencies have been followed."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal

from bakery.catalog import role_files
from bakery.core import trees
from bakery.recipe.dependencies import tasks, templates
from bakery.recipe.dependencies.contents import Contents
from bakery.recipe.dependencies.guess import PLAYBOOK_DIR, Guess
from bakery.recipe.dependencies.tasks import Task
from bakery.recipe.dependencies.templates import Use

DependencyKind = Literal["role", "collection", "plugins"]

# Ansible takes these values as expressions, without braces.
_CONDITIONS = ("when", "changed_when", "failed_when", "until")
_EXPRESSION_ARGUMENTS = {"assert": "that", "debug": "var"}


class Reach(IntEnum):
    """How sure it is that a bake gets to a role, a file or a task."""

    MAYBE = 0
    LOADED = 1  # Ansible will parse it, which needs its modules and static imports, but may skip it
    RUNS = 2

    def if_it_runs(self) -> "Reach":
        """The reach of something that only a running task loads."""
        return self if self is Reach.RUNS else Reach.MAYBE


@dataclass(frozen=True)
class Dependency:
    """A folder of this machine that the bake gets a copy of, though the recipe does not name it."""

    kind: DependencyKind
    name: str
    place: str  # of the copy, relative to the playbook
    folder: Path
    latitude: trees.Latitude
    version: str | None = None


@dataclass(frozen=True)
class Spot:
    """A line of a file on this machine."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{role_files.shown(self.path)}:{self.line}"


@dataclass(frozen=True)
class Problem:
    """Something that a role refers to, and that the bake would not find or that bakery cannot see."""

    spot: Spot
    cause: str
    remedy: str
    is_fatal: bool = False  # the bake would be sure to fail


@dataclass(frozen=True)
class Renaming:
    """A role's path or a module's short name in a file, and what the bake's copy of the file must say instead."""

    line: int
    column: int
    old: str
    new: str


@dataclass(frozen=True)
class Usage:
    """A use of a plugin in a role, and how sure it is that the bake evaluates it."""

    use: Use
    file: str
    task: Task | None
    reach: Reach


@dataclass(eq=False)
class ScannedRole:
    """A user's role or a dependency. The scan fills in all but the first four fields."""

    name: str
    place: str
    contents: Contents
    collection: str | None = None  # the one that it is part of
    collections: list[str] = field(default_factory=list)  # where its short names are looked for first
    users: list["ScannedRole"] = field(default_factory=list)  # the roles that depend on it or include it
    task_files: dict[str, dict[Task, Reach]] = field(default_factory=dict)
    templates: dict[str, Reach] = field(default_factory=dict)
    variable_files: dict[str, Any] = field(default_factory=dict)
    runs_plainly: bool = False  # it is sure to run from `main`, without parameters

    def spot(self, file: str, line: int) -> Spot:
        """A line of one of its files."""
        return Spot(self.contents.folder / file, line)

    def tasks(self) -> Iterator[tuple[str, Task, Reach]]:
        """Every task, after the name of its file."""
        for file, reaches in self.task_files.items():
            for task, reach in reaches.items():
                yield file, task, reach

    def searched(self, file: str, subfolder: str) -> list[str]:
        """The role's folders in which Ansible looks for a relative path in this file, such as a `src` in `files`."""
        starts = dict.fromkeys([".", "tasks", posixpath.dirname(file)])
        return [posixpath.normpath(posixpath.join(start, part)) for start in starts for part in (subfolder, ".")]

    def usages(self) -> Iterator[Usage]:
        """All that the templates in its tasks, variables and files use."""
        for file, task, reach in self.tasks():
            yield from _of_task(file, task, reach.if_it_runs())
        for file, data in self.variable_files.items():
            for use in _uses_in(data):
                yield Usage(use, file, None, Reach.MAYBE)  # a variable is evaluated only if something reads it
        for file, reach in self.templates.items():
            for use in templates.uses(self.contents.text(file)):
                yield Usage(use, file, None, Reach.MAYBE if use.optional else reach)


def _of_task(file: str, task: Task, reach: Reach) -> Iterator[Usage]:
    for key, value in task.written.items():
        if key in tasks.SECTIONS:
            continue
        uses = _uses_in(value, are_expressions=key in _CONDITIONS)
        if str(key).startswith("with_"):
            uses.append(Use("lookup", key.removeprefix("with_"), (value,), tasks.line_of(key), False))
        is_evaluated = key in (task.module, "args", "loop") or str(key).startswith("with_")
        for use in uses:
            yield Usage(use, file, task, reach if is_evaluated and not use.optional else Reach.MAYBE)
    if task.action in _EXPRESSION_ARGUMENTS:
        for use in _uses_in(task.arguments.get(_EXPRESSION_ARGUMENTS[task.action]), are_expressions=True):
            yield Usage(use, file, task, Reach.MAYBE)


def _uses_in(data: Any, are_expressions: bool = False) -> list[Use]:
    """The uses in the texts of a YAML file's data, with their lines in that file."""
    found = []
    for text in tasks.texts_in(data):
        if templates.is_template(text):
            uses = templates.uses(text)
        elif are_expressions:
            uses = templates.uses(f"{{{{ {text} }}}}")
        else:
            continue
        found += [replace(use, line=tasks.line_of(text) + use.line - 1) for use in uses]
    return found


@dataclass
class Scan:
    """All that one bake's roles use."""

    given: Mapping[str, Any]  # the recipe's `vars`
    folders: dict[str, Path]  # all that the bake gets a copy of, by its place relative to the playbook
    roles: list[ScannedRole] = field(default_factory=list)
    dependencies: list[Dependency] = field(default_factory=list)
    defined: dict[str, list[Any]] = field(default_factory=dict)  # every value that a role gives to each variable
    renamings: dict[Path, set[Renaming]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def add(self, dependency: Dependency) -> None:
        """Give the bake a copy of another folder."""
        self.dependencies.append(dependency)
        self.folders[dependency.place] = dependency.folder

    def guess(self, role: ScannedRole, task: Task | None) -> Guess:
        """What works out the values of templates in this task, or elsewhere in this role."""
        paths = {"role_path": f"{PLAYBOOK_DIR}/{role.place}", "playbook_dir": PLAYBOOK_DIR}
        return Guess({**self.given, **paths}, self.defined, task)

    def source_of(self, place: str) -> Path | None:
        """The path on this machine from which the bake would get this place. None if it is in no copy."""
        place = posixpath.normpath(place)
        for top, folder in self.folders.items():
            if place == top or place.startswith(f"{top}/"):
                return folder / place[len(top) + 1 :]
        return None
