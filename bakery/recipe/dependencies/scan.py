"""Following a bake's roles through their includes and dependencies, to all that they use."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bakery.core import assets
from bakery.core.ansible_yaml import Placed
from bakery.core.frozen import Reader
from bakery.recipe.dependencies import collection, plugins, search, tasks, templates
from bakery.recipe.dependencies.guess import PLAYBOOK_DIR, UNKNOWN
from bakery.recipe.dependencies.model import Problem, Reach, Renaming, Scan, ScannedRole, Spot
from bakery.recipe.dependencies.plugins import Plugins
from bakery.recipe.dependencies.role_finder import RoleFinder, Target
from bakery.recipe.dependencies.tasks import Task
from bakery.recipe.galaxy.fetched import NOTHING, Fetched
from bakery.recipe.role_order import Role

_TASK_FILE = re.compile(r"(tasks|handlers)/(.*/)?([^./][^/]*\.(ya?ml|json)|main)", re.DOTALL)
_VARIABLE_FILE = re.compile(r"(defaults|vars)/(.*/)?([^./][^/]*\.(ya?ml|json)|[^./]+)", re.DOTALL)
_TEMPLATE = re.compile(r"templates/.*[^~]", re.DOTALL)
_ENDS_EARLY = ("end_role", "end_play", "end_host", "end_batch")
_NAMES_A_ROLE = ("role", "name", "src")
_RENDERS = ("lookup", "template")


def of(
    roles: Sequence[Role], given: Mapping[str, Any], galaxy: Fetched = NOTHING, reader: Reader | None = None
) -> Scan:
    """All that the roles of one bake use. `given` are the recipe's `vars`.

    With a reader, every file is read as that froze it, so that a bake gets the dependencies of the roles that it gets.
    """
    scan = Scan(given, {role.place: role.folder for role in roles})
    listed = [role for role in roles if role.kind != "shipped"]
    if not listed:
        return scan
    folders = search.of([role.folder for role in listed], galaxy)
    used = Plugins(scan, folders, reader)
    finder = RoleFinder(scan, folders, used, reader)
    walk = _Walk(scan, finder)
    for role in [finder.add_listed(role.name, role.place, role.folder) for role in listed]:
        walk.enter(role, Reach.RUNS)
    walk.follow_variables()
    for role in scan.roles:
        used.take_for(role)
    used.take_mentioned(tasks.texts_in(dict(given)))
    if galaxy.is_pending:  # what seems to be missing may yet come
        scan.problems.clear()
    return scan


@dataclass(frozen=True, eq=False)
class _Reference:
    """A place where one role names another."""

    user: ScannedRole
    file: str
    name: str
    task: Task | None  # None in `meta`
    reach: Reach
    entry: str | None = "main"  # the file of tasks that runs; None if a variable says which
    is_plain: bool = False

    @property
    def spot(self) -> Spot:
        return self.user.spot(self.file, tasks.line_of(self.name, self.task.line if self.task else 1))


@dataclass
class _Walk:
    """Visits every file of every role once, and again whenever it turns out to be surer that the bake gets there."""

    scan: Scan
    finder: RoleFinder
    _visited: dict[tuple[ScannedRole, str], Reach] = field(default_factory=dict)
    _read: set[ScannedRole] = field(default_factory=set)
    _templated: list[_Reference] = field(default_factory=list)

    def enter(self, role: ScannedRole, reach: Reach, entry: str | None = "main") -> None:
        """Visit a role whose tasks start at the file `entry`."""
        if role not in self._read:
            self._read.add(role)
            self._read_role(role)
        if self._is_news(role, "meta", reach):
            for reference in _dependencies(role, reach):
                self._follow(reference)
        if entry and (file := role.contents.first(f"tasks/{entry}")):
            self._visit(role, file, reach)
        if file := role.contents.first("handlers/main"):
            self._visit(role, file, min(reach, Reach.LOADED))

    def follow_variables(self) -> None:
        """Follow what is named through variables. That waits until the end, since any role may set them."""
        known = 0
        while known != len(self._visited):
            known = len(self._visited)
            for reference in list(self._templated):
                self._follow_templated(reference)
            for role in list(self.scan.roles):
                self._note_files_of_data(role)

    def _is_news(self, role: ScannedRole, file: str, reach: Reach) -> bool:
        if (role, file) in self._visited and self._visited[role, file] >= reach:
            return False
        self._visited[role, file] = reach
        return True

    def _read_role(self, role: ScannedRole) -> None:
        own = [role.collection] if role.collection else []
        role.collections = [*own, *tasks.texts_in(_meta(role)[1].get("collections"))]
        for file in role.contents.files:
            if _VARIABLE_FILE.fullmatch(file):
                self._read_variables(role, file)
            elif _TEMPLATE.fullmatch(file):
                role.templates[file] = Reach.MAYBE
        file, meta = _meta(role)
        for entry in tasks.as_list(meta.get("dependencies")):
            parameters = tasks.as_map(entry)
            self._define(parameters | tasks.as_map(parameters.get("vars")))
        if meta.get("dependencies"):
            role.variable_files[file] = meta["dependencies"]
        for file in filter(_TASK_FILE.fullmatch, role.contents.files):
            self._visit(role, file, Reach.MAYBE)

    def _read_variables(self, role: ScannedRole, file: str) -> None:
        if file not in role.variable_files:
            role.variable_files[file] = tasks.data_of(role.contents.read(file))
            self._define(tasks.as_map(role.variable_files[file]))

    def _define(self, variables: Mapping[Any, Any]) -> None:
        for name, value in variables.items():
            self.scan.defined.setdefault(name, []).append(value)

    def _visit(self, role: ScannedRole, file: str, reach: Reach) -> None:
        if not self._is_news(role, file, reach):
            return
        is_first_visit = file not in role.task_files
        reaches = role.task_files.setdefault(file, {})
        for task in tasks.of(role.contents.read(file)):
            if is_first_visit:
                self._define(_set_by(task))
            own_reach = min(reach, Reach.LOADED) if task.optional else reach
            reaches[task] = max(own_reach, reaches.get(task, Reach.MAYBE))
            self._follow_task(role, file, task, own_reach)
            if task.action == "meta" and task.argument(tasks.FREE_FORM) in _ENDS_EARLY:
                reach = min(reach, Reach.LOADED)

    def _follow_task(self, role: ScannedRole, file: str, task: Task, reach: Reach) -> None:
        if task.action.startswith("include_"):  # what is imported is loaded even if the task is skipped
            reach = reach.if_it_runs()
        if task.action in ("include_tasks", "import_tasks"):
            path = task.argument("file", tasks.FREE_FORM)
            for included, is_sure in self._own_files(role, file, task, path, "tasks"):
                self._visit(role, included, reach if is_sure else Reach.MAYBE)
        elif task.action in ("include_role", "import_role") and (name := task.argument("name", "role")):
            entry = task.argument("tasks_from") or "main"
            is_plain = not task.variables and not task.loop and not any("_from" in str(key) for key in task.arguments)
            self._follow(
                _Reference(role, file, name, task, reach, None if templates.is_template(entry) else entry, is_plain)
            )

    def _note_files_of_data(self, role: ScannedRole) -> None:
        """Note the templates and variables that the role reads, wherever in it they lie."""
        for file, task, reach in list(role.tasks()):
            if task.action == "template":
                for template, is_sure in self._own_files(role, file, task, task.argument("src"), "templates"):
                    is_understood = is_sure and not _has_own_delimiters(task, role.contents.read(template))
                    own_reach = reach.if_it_runs() if is_understood else Reach.MAYBE
                    role.templates[template] = max(own_reach, role.templates.get(template, Reach.MAYBE))
            elif task.action == "include_vars":
                for found, _ in self._own_files(role, file, task, task.argument("file", tasks.FREE_FORM), "vars"):
                    self._read_variables(role, found)
        for usage in list(role.usages()):
            if usage.use.kind == "include" or (usage.use.kind, tasks.short_name(usage.use.name)) == _RENDERS:
                for template, _ in self._own_files(role, usage.file, usage.task, usage.use.terms, "templates"):
                    role.templates.setdefault(template, Reach.MAYBE)

    def _own_files(
        self, role: ScannedRole, file: str, task: Task | None, written: Any, subfolder: str
    ) -> Iterator[tuple[str, bool]]:
        """The role's files that a path may name, each with whether it is sure to."""
        guess = self.scan.guess(role, task)
        paths = guess.texts(written)
        if not paths and task and task.loop and task.loop[0] == "fileglob":
            paths = [pattern.replace("*", UNKNOWN) for pattern in guess.texts(task.loop[1])]
            subfolder = "files"
        for path in paths:
            own_path = f"{PLAYBOOK_DIR}/{role.place}/"
            if path.startswith(own_path):
                names = [path.removeprefix(own_path)]
            else:
                folders = [posixpath.dirname(file)] if subfolder == "tasks" else []
                names = [posixpath.join(folder, path) for folder in folders + role.searched(file, subfolder)]
            for name in map(posixpath.normpath, names):
                if present := role.contents.matching(name, UNKNOWN):
                    yield from ((found, guess.is_sure and UNKNOWN not in path) for found in present)
                    break

    def _follow(self, reference: _Reference) -> None:
        if not templates.is_template(reference.name):
            self._follow_name(reference, reference.name, reference.reach, may_rename=True)
            return
        guess = self.scan.guess(reference.user, reference.task)
        names = guess.texts(reference.name)
        if guess.is_sure and len(names) == 1 and UNKNOWN not in names[0] and names[0].startswith(PLAYBOOK_DIR):
            self._follow_name(reference, names[0], reference.reach, may_rename=True)
            return
        self._templated.append(reference)
        cause = "a variable names this role, so bakery cannot be sure that it has found it and would notice a change."
        self.scan.problems.append(Problem(reference.spot, cause, "Write the name out, with `when` to choose."))

    def _follow_templated(self, reference: _Reference) -> None:
        """Take every role that the name may come to, since the bake sees no other."""
        guess = self.scan.guess(reference.user, reference.task)
        for name in guess.texts(reference.name):
            if UNKNOWN not in name:
                self._follow_name(reference, name, reference.reach if guess.is_sure else Reach.MAYBE)
                continue
            matches = self.finder.installed(name.replace(UNKNOWN, "*"), reference.user)
            if not name.strip(UNKNOWN):  # all match, so only those count that are written somewhere
                task = reference.task.written if reference.task else None
                written = set(tasks.texts_in([dict(self.scan.given), self.scan.defined, task]))
                matches = [match for match in matches if match in written]
                matches += sorted(text for text in written if self.finder.is_in_a_collection(text))
            for match in matches:
                self._follow_name(reference, match, Reach.MAYBE)

    def _follow_name(self, reference: _Reference, name: str, reach: Reach, may_rename: bool = False) -> None:
        user = reference.user
        collections = (reference.task.collections if reference.task else ()) or user.collections
        target = self.finder.find(name, user, collections, reference.spot) if name else None
        if target is None:
            self.scan.problems.append(self._missing(name, reference.spot, reach >= Reach.LOADED))
            return
        if may_rename and not target.is_found_as_written:
            self._rename(reference, target)
        if target.role is None:
            return
        if reference.entry and not _has_entry(target.role, reference.entry):
            cause = f"the role {target.role.name} has no tasks/{reference.entry}."
            self.scan.problems.append(Problem(reference.spot, cause, "Correct `tasks_from`.", reach >= Reach.LOADED))
        if user not in target.role.users:
            target.role.users.append(user)
        is_unconditional = reach is Reach.RUNS and reference.is_plain
        target.role.runs_plainly = target.role.runs_plainly or is_unconditional
        self.enter(target.role, reach, reference.entry)

    def _rename(self, reference: _Reference, target: Target) -> None:
        """Have the bake's copy of the file name the copy of the role, since its path leads to this machine's."""
        name = reference.name
        if isinstance(name, Placed) and name in reference.user.contents.text(reference.file):
            renaming = Renaming(name.line, name.column, str(name), target.place)
            self.scan.renamings.setdefault(reference.spot.path, set()).add(renaming)
        else:
            cause = "bakery cannot point this path at its copy of the role."
            self.scan.problems.append(Problem(reference.spot, cause, "Write it on one line, without escapes.", True))

    def _missing(self, name: str, spot: Spot, is_fatal: bool) -> Problem:
        if (full := collection.split(name)) and not self.finder.plugins.collection(full[0]):
            return plugins.missing_collection(full[0], f"the role {name}", spot, is_fatal)
        if full:
            remedy = "Correct the name, or install a version of the collection that has it."
            return Problem(spot, f"the collection {full[0]} has no role {full[1]}.", remedy, is_fatal)
        if "/" in name:
            remedy = "Correct the path. A relative one starts at the folder that holds this role."
            return Problem(spot, "there is no role at this path.", remedy, is_fatal)
        remedy = (
            f"List {name} under `roles` in a requirements.yml, and give the recipe `galaxy: ./requirements.yml`. "
            "If it is your own, put it beside this role. "
            f"For this machine alone, `ansible-galaxy role install {name}` or ANSIBLE_ROLES_PATH will do."
        )
        if (assets.ROLES / name).is_dir():
            remedy += " bakery's own role of that name is there only if this recipe's `components` need it."
        return Problem(spot, f"the role {name} is not installed.", remedy, is_fatal)


def _meta(role: ScannedRole) -> tuple[str, dict[Any, Any]]:
    """The name and the data of a role's meta/main.yml."""
    file = role.contents.first("meta/main")
    return (file, tasks.as_map(tasks.data_of(role.contents.read(file)))) if file else ("", {})


def _has_own_delimiters(task: Task, template: bytes) -> bool:
    """Whether Jinja's usual braces may be plain text in a template."""
    return any(str(name).endswith("_start_string") for name in task.arguments) or template.startswith(b"#jinja2:")


def _has_entry(role: ScannedRole, entry: str) -> bool:
    """Whether Ansible accepts this `tasks_from`. A role need not have `main`."""
    path = posixpath.normpath(f"tasks/{entry}")
    is_folder = any(file.startswith(f"{path}/") for file in role.contents.files)
    return entry == "main" or is_folder or role.contents.first(path) is not None


def _dependencies(role: ScannedRole, reach: Reach) -> Iterator[_Reference]:
    file, meta = _meta(role)
    for entry in tasks.as_list(meta.get("dependencies")):
        written = entry if isinstance(entry, dict) else {"role": entry}
        name = written.get("role", written.get("name"))
        if name is None and isinstance(written.get("src"), str):
            name = _name_in_source(written["src"])
        if isinstance(name, str | int):
            own_reach = min(reach, Reach.LOADED) if tasks.may_be_spared(written) else reach
            is_plain = all(key in (*_NAMES_A_ROLE, "version", "scm", "tags") for key in written)
            yield _Reference(
                role, file, name if isinstance(name, str) else str(name), None, own_reach, "main", is_plain
            )


def _name_in_source(source: str) -> str:
    """The name under which `ansible-galaxy` installs `src: ADDRESS,VERSION,NAME`."""
    address, *rest = source.split(",")
    if len(rest) > 1:
        return rest[1].strip()
    if "://" not in address and "@" not in address:
        return address
    return address.rpartition("/")[2].removesuffix(".git").removesuffix(".tar.gz")


def _set_by(task: Task) -> dict[Any, Any]:
    """The variables that a task gives to later tasks, or to those that it includes."""
    variables = dict(task.arguments) if task.action == "set_fact" else {}
    if isinstance(task.written.get("register"), str):
        variables[task.written["register"]] = UNKNOWN
    if task.action.startswith(("include_", "import_")):
        variables |= tasks.as_map(task.written.get("vars"))
    return variables
