"""What ansible/bake.yml is told to run. A step is one task file of one role."""

import json
import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from bakery.bake import head_start, shebang
from bakery.bake.spec import BuildSpec, FrozenRole, FrozenScript
from bakery.core.files import Json
from bakery.recipe import role_order
from bakery.recipe.dependencies import package_use

# The playbook names these itself.
_ALWAYS_RUN = ("roles/prepare", "roles/cleanup")
_SCRIPTS = "roles/recipe_scripts"
UPGRADE = "roles/recipe_upgrade"
# Where Ansible looks for a name: beside the playbook, and then in ansible.cfg's `roles_path`.
_SEARCHED = ("roles", "own", "components")
_LONGEST_FILE_NAME = 200


def folder_of(role: FrozenRole) -> str:
    """The place of a role, relative to the playbook."""
    return f"{role_order.FOLDERS[role.kind]}/{role.name}"


def variables(spec: BuildSpec) -> Json:
    """The BuildSpec's variables, `NAME_archive` for each component with a download, and the three lists of steps."""
    archives = {role.archive_variable: _archive_path(spec, role) for role in spec.roles if role.archive_variable}
    return {
        **spec.variables.merged(),
        **archives,
        "bakery_files": [upload.destination for upload in spec.uploads],
        "bakery_before_steps": _users_steps(spec, "before"),
        "bakery_component_steps": _component_steps(spec),
        "bakery_own_steps": _users_steps(spec, "own") + _upgrade_steps(spec),
    }


def files(spec: BuildSpec) -> dict[str, bytes]:
    """What the steps need beside the roles, by its place relative to the playbook."""
    needed = {f"scripts/{script.name}": script.file.read() for script in spec.scripts}
    for role in spec.roles:
        if role.kind != "shipped":
            meta = {"dependencies": [{"role": _as_others_name_it(spec, role)}]}
            needed[f"{_wrapper_of(role)}/meta/main.yml"] = json.dumps(meta).encode()
            needed[f"{_wrapper_of(role)}/tasks/main.yml"] = b"[]"  # ansible-core 2.21 requires a step's task file
    return needed


def _wrapper_of(role: FrozenRole) -> str:
    """The place of an empty role that depends on this one.

    Ansible runs a role once among a play's `roles` and dependencies, but takes an included role for another one. So a
    step includes the wrapper, and the user's role runs as a dependency.
    """
    return f"listed/{folder_of(role)}"


def _as_others_name_it(spec: BuildSpec, role: FrozenRole) -> str:
    """The role's name or its place. Ansible takes each spelling for a role of its own."""
    place = folder_of(role)
    places = {*map(folder_of, spec.roles), *(dependency.place for dependency in spec.dependencies)}
    found_by_name = next(path for folder in _SEARCHED if (path := f"{folder}/{role.name}") in places)
    # A dependency that was written as a path has been rewritten to the place.
    trees = [*(other.files for other in spec.roles), *(each.files for each in spec.dependencies if each.kind == "role")]
    metas = [file.read() for tree in trees for file in tree if file.name in ("meta/main.yml", "meta/main.yaml")]
    as_a_word = re.compile(rb"(?<![\w./-])%b(?![\w./-])" % re.escape(place.encode()))
    if found_by_name != place or any(map(as_a_word.search, metas)):
        return place
    return role.name


def _component_steps(spec: BuildSpec) -> list[Json]:
    steps = []
    if any(role.kind == "before" for role in spec.roles):
        steps.append(_playbook_step("prefetch"))
    has_facts = False
    early_roles = head_start.roles_by_leader(spec)
    for role in spec.roles:
        if role.kind in ("before", "own") or folder_of(role) in (*_ALWAYS_RUN, UPGRADE):
            continue
        if role.kind == "component" and not has_facts:
            steps.append(_playbook_step("facts"))
            has_facts = True
        if role.kind == "shipped" and role.name in early_roles:
            steps.append(_playbook_step("ahead") | {"roles": [folder_of(early) for early in early_roles[role.name]]})
        if role.archive_variable:
            steps.append(_playbook_step("download") | {"download": role.name, "path": _archive_path(spec, role)})
        steps += _package_lists_for(spec, role)
        if folder_of(role) == _SCRIPTS:
            for script in spec.scripts:
                steps += [*_package_lists_for_script(spec, script), _role_step(role) | _of_script(spec, script)]
        else:
            steps.append(_role_step(role))
    return steps


def _of_script(spec: BuildSpec, script: FrozenScript) -> Json:
    """What the step of one script holds. With its digest, the step changes whenever the script does."""
    return {
        "script": script.name,
        "sha256": script.file.sha256,
        "user": "root" if script.user == "root" else spec.variables.derived["bakery_user"],
        "interpreter": shebang.interpreter(script.file.read().decode()),
    }


def _archive_path(spec: BuildSpec, role: FrozenRole) -> str:
    """Where a component finds its download: under the last part of its address, in characters that need no quoting."""
    name = PurePosixPath(unquote(urlsplit(spec.downloads[role.name].url).path)).name
    name = re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII).lstrip(".")[-_LONGEST_FILE_NAME:]
    return f"/var/tmp/bakery/named/{role.name}/{name or 'download'}"


def _users_steps(spec: BuildSpec, kind: role_order.Kind) -> list[Json]:
    steps = []
    for role in spec.roles:
        if role.kind == kind:
            steps += [*_package_lists_for(spec, role), _role_step(role)]
    return [_playbook_step("facts"), *steps] if steps else []


def _upgrade_steps(spec: BuildSpec) -> list[Json]:
    return [_role_step(role) for role in spec.roles if folder_of(role) == UPGRADE]


def _package_lists_for(spec: BuildSpec, role: FrozenRole) -> list[Json]:
    if not role.needs_package_lists:
        return []
    # Ahead of a `before` role, the mirror may not be in reach yet.
    return _refresh_of_lists(spec, seconds=60 if role.kind == "before" else 900)


def _package_lists_for_script(spec: BuildSpec, script: FrozenScript) -> list[Json]:
    if not package_use.script_needs_lists(script.file.read().decode()):
        return []
    # The mirror may be in reach only through a proxy that the script or `env` sets.
    return _refresh_of_lists(spec, seconds=120)


def _refresh_of_lists(spec: BuildSpec, seconds: int) -> list[Json]:
    """The step that refreshes apt's lists. dnf and yum refresh theirs by themselves."""
    if spec.variables.derived["bakery_packager"] != "apt":
        return []
    return [_playbook_step("package_lists") | {"seconds": seconds}]


def _role_step(role: FrozenRole) -> Json:
    # As under a play's `roles`, later roles see the variables of a user's role. Ours stay private, since a user's
    # role may use the same names.
    if role.kind == "shipped":
        return {"role": folder_of(role), "tasks": "main", "public": False}
    return {"role": folder_of(role), "tasks": "main", "public": True, "through": _wrapper_of(role)}


def _playbook_step(tasks: str) -> Json:
    return {"role": "playbook", "tasks": tasks, "public": False}
