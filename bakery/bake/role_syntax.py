"""Ansible's own syntax check of a user's roles, which knows the modules and the keywords of tasks."""

import json
import os
import shutil
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bakery.bake import freeze_roles
from bakery.core import assets, frozen, process
from bakery.core.errors import BadInput
from bakery.recipe.dependencies import scan
from bakery.recipe.galaxy.fetched import Fetched
from bakery.recipe.role_order import Role

PROGRAM = Path(sysconfig.get_path("scripts"), "ansible-playbook")

_SETTINGS = ("ANSIBLE_", "_ANSIBLE_")
# The only settings of the user's own Ansible that reach ours.
_USERS_SETTINGS = ("ANSIBLE_VAULT_PASSWORD_FILE", "ANSIBLE_VERBOSITY")


def ansible_environment(inherited: dict[str, str], scratch: Path) -> dict[str, str]:
    """The inherited environment, without what would change a bake behind the recipe's back."""
    env = {
        name: value for name, value in inherited.items() if name in _USERS_SETTINGS or not name.startswith(_SETTINGS)
    }
    env |= dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_SSH_CONTROL_PATH_DIR"), str(scratch))
    if "utf" not in os.environ.get("LC_ALL", "").lower():  # Ansible refuses any other encoding
        env["LC_ALL"] = "C.UTF-8" if os.uname().sysname == "Linux" else "en_US.UTF-8"
    return env


def require_in_project(roles: Sequence[Role], given: Mapping[str, Any], galaxy: Fetched) -> None:
    """As `require_in_workspace`, for `bakery check`, which has no workspace. `given` are the recipe's `vars`."""
    found = scan.of(roles, given, galaxy)
    latitudes = {dependency.place: dependency.latitude for dependency in found.dependencies}
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch, frozen.big_files() as big_files:
        folder = Path(scratch).resolve()
        for place, source in found.folders.items():
            copy = folder / place
            copy.parent.mkdir(parents=True, exist_ok=True)
            if any(path.is_relative_to(source) for path in found.renamings):
                tree = frozen.Reader().tree(source, latitude=latitudes.get(place))
                big_files.write_tree(freeze_roles.renamed(tree, found.renamings), copy)
            else:  # a link is quicker
                copy.symlink_to(source)
        shutil.copy(assets.ANSIBLE / "ansible.cfg", folder)
        (folder / "action_plugins").symlink_to(assets.ANSIBLE / "action_plugins")
        (folder / "variables.yml").write_text("{}")
        require_in_workspace(folder, [role.place for role in roles if role.kind != "shipped"], found.folders)


def require_in_workspace(folder: Path, users_roles: Sequence[str], sources: Mapping[str, Path] | None = None) -> None:
    """Refuse roles that Ansible cannot read, so that a misspelt module costs no launch. They lie below `folder`.

    The error names the folders in `sources` in place of their copies.
    """
    if not users_roles:
        return
    (folder / "syntax.yml").write_text(json.dumps([{"hosts": "all", "roles": users_roles}]))
    argv = [str(PROGRAM), "--syntax-check", "-i", "builder,", "-e", "@variables.yml", "syntax.yml"]
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        env = ansible_environment(dict(os.environ), Path(scratch))
        env |= {"ANSIBLE_CONFIG": str(folder / "ansible.cfg"), "ANSIBLE_STDOUT_CALLBACK": "default"}
        done = process.run(argv, check=False, cwd=folder, env=env)
    # A variable that an earlier role or a fact provides is not known yet.
    if done.returncode and "is undefined" not in done.stderr:
        details = done.stderr[max(0, done.stderr.find("[ERROR]")) :]
        for place, source in (sources or {}).items():
            details = details.replace(f" {folder / place}/", f" {source}/")
        for start_of_paths in (folder / "own", folder, Path.cwd()):
            details = details.replace(f" {start_of_paths}/", " ")
        remedy = "Correct it. If the module is of a collection, write its full name: NAMESPACE.COLLECTION.MODULE."
        if "resolve module" not in details:
            remedy = "Correct it."
        raise BadInput("Ansible cannot read the recipe's roles.", remedy, process.tail(details))
