"""What the tasks and templates of a user's roles read on this machine, beside the copies that a bake gets."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from bakery.bake.role_paths import Lead, Origin
from bakery.catalog import role_files
from bakery.core import redact
from bakery.recipe.dependencies import tasks
from bakery.recipe.dependencies.guess import PLAYBOOK_DIR, UNKNOWN, Guess
from bakery.recipe.dependencies.model import Problem, Reach, Scan, ScannedRole, Spot, Usage
from bakery.recipe.dependencies.tasks import FREE_FORM, Task

_UNSEEN = "which bakery cannot see: an image is reused even after that changes."
_PASS_IT = "Pass the value in the recipe's `vars`, or use `build --force` when it changes."

# The modules that read a file of this machine: the role's folder for it, and the arguments that name it.
_READS = {
    "copy": ("files", "src"),
    "template": ("templates", "src"),
    "unarchive": ("files", "src"),
    "assemble": ("files", "src"),
    "uri": ("files", "src"),
    "script": ("files", "cmd", FREE_FORM),
    "bakery_compile": ("files", "script"),
    "include_tasks": ("tasks", "file", FREE_FORM),
    "import_tasks": ("tasks", "file", FREE_FORM),
    "include_vars": ("vars", "file", "dir", FREE_FORM),
    "patch": ("files", "src"),
    "synchronize": ("files", "src"),
}
# The lookups that read a file, with the role's folder for it, and those that only ask whether there is one.
_FILE_LOOKUPS = {"file": "files", "unvault": "files", "template": "templates", "ini": "files", "csvfile": "files"}
_FINDERS = ("first_found", "fileglob", "filetree")
_PATH_TESTS = ("exists", "file", "is_file", "directory", "is_dir", "link", "is_link", "link_exists")
# The lookups whose result follows from their terms and the play's variables.
_PURE_LOOKUPS = (
    *("dict", "indexed_items", "inventory_hostnames", "items", "list", "nested", "random_choice", "sequence"),
    *("subelements", "together", "varnames", "vars", "config"),
    *("cartesian", "dependent", "flattened", "merge_variables", "collection_version"),
)
_SOURCES = {"pipe": "a command's output", "lines": "a command's output", "url": "an address"}
_THE_BUILDER = re.compile(r"\{\{\s*(inventory_hostname|ansible_host|omit)\s*\}\}|builder")


def problems(scan: Scan, secrets: Collection[str] = ()) -> Iterator[Problem]:
    """All that the scanned roles read, and that neither the BuildSpec nor the bake's `secrets` hold."""
    usages = {role: list(role.usages()) for role in scan.roles}
    may_make_files = any(_may_make_files(role, usages[role]) for role in scan.roles)
    for role in scan.roles:
        review = _Review(scan, role, secrets, may_make_files)
        for file, task, reach in role.tasks():
            yield from review.task(file, task, reach)
        for usage in usages[role]:
            yield from review.usage(usage)


@dataclass(frozen=True)
class _Review:
    """Judges the tasks and templates of one role."""

    scan: Scan
    role: ScannedRole
    secrets: Collection[str]
    may_make_files: bool  # a task of the bake may make, on this machine, a file that is missing now

    def task(self, file: str, task: Task, reach: Reach) -> Iterator[Problem]:
        """The problems of a task's own keywords and arguments."""
        if keyword := _moved_by(task):
            cause = f"`{keyword}` runs this task off the builder, where it may read anything, {_UNSEEN}"
            remedy = "Run it on the builder, or use `build --force` when its result changes."
            yield Problem(self.role.spot(file, tasks.line_of(keyword, task.line)), cause, remedy)
        action = task.action.removeprefix("ansible.posix.")
        if action not in _READS:
            return
        subfolder, *names = _READS[action]
        written = task.argument(*names)
        if written is None and isinstance(task.written.get("args"), str):
            cause = f"a variable holds the arguments of `{action}`, so it may read a file outside the role, {_UNSEEN}"
            yield Problem(self.role.spot(file, task.line), cause, "Write its arguments out.")
        if written is None or not _reads_here(action, task):
            return
        guess = self.scan.guess(self.role, task)
        paths = guess.texts(written)
        if action == "script":
            paths = [word for path in paths for word in tasks.words(path)[:1]]
        is_needed = reach >= (Reach.LOADED if action == "import_tasks" else Reach.RUNS)
        if "creates" in task.arguments or "removes" in task.arguments:  # they may skip it before the file is sought
            is_needed = False
        spot = self.role.spot(file, tasks.line_of(written, task.line))
        origin = Origin(self.scan, self.role, file, subfolder)
        for path in paths:
            if path and "://" not in path:
                yield from self._file(origin, spot, f"`{action}`", path, guess.is_sure, is_needed)

    def usage(self, usage: Usage) -> Iterator[Problem]:
        """The problems of a lookup, a filter, a test, a secret or a template's include."""
        use = usage.use
        name = tasks.short_name(use.name).removeprefix("community.general.")
        spot = self.role.spot(usage.file, use.line)
        guess = self.scan.guess(self.role, usage.task)
        if use.kind == "include":
            yield from self._included(usage, spot, guess)
        elif (use.kind == "test" and name in _PATH_TESTS) or (use.kind, name) == ("filter", "fileglob"):
            yield from self._probed(usage, spot, f"the {use.kind} `{name}`", guess.texts(use.terms))
        elif (use.kind, name) == ("filter", "expandvars"):
            yield Problem(spot, f"the filter `expandvars` reads this machine's environment, {_UNSEEN}", _PASS_IT)
        elif use.kind == "lookup":
            yield from self._lookup(usage, name, spot, guess)
        elif use.kind == "secret" and use.name not in self.secrets:
            cause = f"the role reads bakery_secrets.{use.name}, which the recipe does not list."
            yield Problem(spot, cause, f"Add {use.name} to the recipe's `secrets`.", usage.reach is Reach.RUNS)

    def _lookup(self, usage: Usage, name: str, spot: Spot, guess: Guess) -> Iterator[Problem]:
        terms = usage.use.terms
        reader = f"the lookup `{name}`" if name else "a lookup that a variable names"
        if name == "env":
            for variable in guess.texts(terms) or [UNKNOWN]:
                yield _of_environment(spot, variable)
        elif name in _FILE_LOOKUPS:
            origin = Origin(self.scan, self.role, usage.file, _FILE_LOOKUPS[name])
            paths = _files_of_table(terms, guess) if name in ("ini", "csvfile") else guess.texts(terms)
            for path in paths:
                yield from self._file(origin, spot, reader, path, guess.is_sure, usage.reach is Reach.RUNS)
        elif name in _FINDERS:
            yield from self._probed(usage, spot, reader, _candidates(terms, guess))
        elif name == "password":
            if not all(term.startswith("/dev/null") for term in guess.texts(terms)):
                yield Problem(spot, f"{reader} reads a file of this machine, {_UNSEEN}", _use_secrets("NAME"))
        elif name not in _PURE_LOOKUPS and not name.startswith("ansible.utils."):
            # Its terms are not shown, since a command or an address may hold a secret.
            source = f"reads {_SOURCES[name]}" if name in _SOURCES else "runs on this machine and may read anything"
            yield Problem(spot, f"{reader} {source}, {_UNSEEN}", _PASS_IT)

    def _file(
        self, origin: Origin, spot: Spot, reader: str, path: str, is_sure: bool, is_needed: bool
    ) -> Iterator[Problem]:
        """The problem of a file that must be there if the bake gets to this spot."""
        lead = origin.lead(path)
        is_sure = is_sure and UNKNOWN not in path
        is_fatal = is_sure and is_needed and not self.may_make_files
        start = f"{reader} reads {self._shown(path)}"
        if lead is Lead.MACHINE:
            yield Problem(spot, f"{start} on this machine, {_UNSEEN}", self._move_it(origin))
        elif lead is Lead.UNKNOWN:
            yield Problem(spot, f"{start}, which may be a file outside the role, {_UNSEEN}", self._start_it())
        elif lead is Lead.NOT_ON_MACHINE:
            remedy = f"{self._move_it(origin)} For a file of the builder, use `remote_src: true`, `slurp` or `command`."
            yield Problem(spot, f"{start} on this machine, where there is no such file.", remedy, is_fatal)
        elif lead is Lead.OUTSIDE:
            cause = f"{start}, which is outside the role. A bake gets only a copy of the role, so it would fail there."
            # A task that makes a file here is unlikely to make it by climbing out of the role.
            is_fatal = is_fatal or (is_sure and is_needed and path.startswith("../../"))
            remedy = self._move_it(origin)
            if reader == "`script`":
                remedy += " Or list the script under the recipe's `scripts`, which needs no role."
            yield Problem(spot, cause, remedy, is_fatal)
        elif lead is Lead.MISSING and is_sure:
            remedy = f"Correct the name, or put the file in {self._folder(origin)}."
            yield Problem(spot, f"{start}, which the role does not have.", remedy, is_fatal)

    def _probed(self, usage: Usage, spot: Spot, reader: str, paths: list[str]) -> Iterator[Problem]:
        """The problems of paths that need not exist."""
        origin = Origin(self.scan, self.role, usage.file, "files")
        for path in paths:
            lead = origin.lead(path.replace("*", UNKNOWN) if path.startswith(("..", PLAYBOOK_DIR)) else path)
            start = f"{reader} looks for {self._shown(path)}"
            if lead in (Lead.MACHINE, Lead.NOT_ON_MACHINE):
                yield Problem(spot, f"{start} on this machine, {_UNSEEN}", self._move_it(origin))
            elif lead is Lead.OUTSIDE:
                cause = f"{start}, which is outside the role. A bake gets only a copy of the role, and finds nothing."
                yield Problem(spot, cause, self._move_it(origin))

    def _included(self, usage: Usage, spot: Spot, guess: Guess) -> Iterator[Problem]:
        origin = Origin(self.scan, self.role, usage.file, "templates")
        for path in guess.texts(usage.use.terms):
            if UNKNOWN in path or not guess.is_sure:
                continue
            # Jinja's loader refuses `..`, and takes every other path as relative.
            if ".." in path.split("/") or origin.lead(path.lstrip("/")) is not Lead.COPY:
                cause = f"this template includes {self._shown(path)}, which is not among the role's templates."
                is_fatal = usage.reach is Reach.RUNS and not self.may_make_files
                yield Problem(spot, cause, self._move_it(origin), is_fatal)

    def _shown(self, path: str) -> str:
        path = path.replace(f"{PLAYBOOK_DIR}/{self.role.place}", "{{ role_path }}")
        return path.replace(PLAYBOOK_DIR, "{{ playbook_dir }}").replace(UNKNOWN, "{{ ... }}")

    def _folder(self, origin: Origin) -> str:
        return role_files.shown(self.role.contents.folder / origin.subfolder)

    def _move_it(self, origin: Origin) -> str:
        return f"Put the file, or a link to it, in {self._folder(origin)}, and name it from there."

    def _start_it(self) -> str:
        return "If it is the role's own, start the path with `{{ role_path }}/`."


def _of_environment(spot: Spot, variable: str) -> Problem:
    if UNKNOWN in variable:
        return Problem(spot, f"the lookup `env` reads this machine's environment, {_UNSEEN}", _PASS_IT)
    remedy = _use_secrets(variable) if redact.is_secret_name(variable) else _PASS_IT
    return Problem(spot, f"the lookup `env` reads {variable} from this machine's environment, {_UNSEEN}", remedy)


def _use_secrets(variable: str) -> str:
    return f"For a secret, add `secrets: [{variable}]` to the recipe and read it as `bakery_secrets.{variable}`."


def _moved_by(task: Task) -> str | None:
    """The keyword that makes a task, or a block, run elsewhere than on the builder."""
    for key, value in [*task.written.items(), *tasks.as_map(task.written.get("vars")).items()]:
        if not isinstance(key, str):
            continue
        if key == "local_action" or (key in ("connection", "ansible_connection") and _is_local(value)):
            return key
        if key == "delegate_to" and isinstance(value, str) and value and not _THE_BUILDER.fullmatch(value):
            return key
    return None


def _is_local(connection: Any) -> bool:
    return isinstance(connection, str) and tasks.short_name(connection) == "local"


def _may_make_files(role: ScannedRole, usages: list[Usage]) -> bool:
    if any(_moved_by(task) or task.action == "fetch" for _, task, _ in role.tasks()):
        return True
    lookups = {tasks.short_name(usage.use.name) for usage in usages if usage.use.kind == "lookup"}
    return not lookups.isdisjoint(("pipe", "lines", "password"))


def _reads_here(action: str, task: Task) -> bool:
    """Whether a module's source is on this machine. A variable that decides it counts as a no."""
    if action == "synchronize":
        return task.arguments.get("mode", "push") == "push" and "delegate_to" not in task.written
    if action == "unarchive" and "copy" in task.arguments:  # the old opposite of `remote_src`
        return str(task.arguments["copy"]).lower() in ("true", "yes", "on", "1")
    if isinstance(task.written.get("args"), str):
        return False
    remote = task.arguments.get("remote_src", action == "assemble")
    return str(remote).lower() in ("false", "no", "off", "0", "n", "f")


def _files_of_table(terms: tuple[Any, ...], guess: Guess) -> list[str]:
    """The file of `ini` or `csvfile`, which is `file=NAME` in the first term or else the last term."""
    texts = guess.texts(terms)
    named = [found[1] for text in texts if (found := re.search(r"\bfile=(\S+)", text))]
    guess.is_sure = guess.is_sure and (bool(named) or len(terms) == 2)
    return named or guess.texts(terms[1:][-1:])


def _candidates(terms: tuple[Any, ...], guess: Guess) -> list[str]:
    """The paths that `first_found` or `fileglob` tries. A term may be a map of `files` and `paths`."""
    paths = []
    for term in guess.items(terms):
        if isinstance(term, dict):
            folders = guess.texts(term.get("paths")) or [""]
            paths += [posixpath.join(folder, name) for folder in folders for name in guess.texts(term.get("files"))]
        elif isinstance(term, str):
            paths.append(term)
    return paths
