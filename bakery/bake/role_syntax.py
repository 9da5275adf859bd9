"""Ansible's own syntax check of a user's roles, which knows the modules and the keywords of tasks."""

import json
import os
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bakery.bake import playbook
from bakery.core import assets, process
from bakery.core.errors import BadInput
from bakery.recipe.role_order import Role

# The only settings of the user's own Ansible that reach ours.
_USERS_SETTINGS = ("ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_VAULT_PASSWORD_FILE", "ANSIBLE_VERBOSITY")


def ansible_environment(inherited: dict[str, str], scratch: Path) -> dict[str, str]:
    """The inherited environment, without what would change a bake behind the recipe's back."""
    env = {
        name: value for name, value in inherited.items() if name in _USERS_SETTINGS or not name.startswith("ANSIBLE_")
    }
    env |= dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_SSH_CONTROL_PATH_DIR"), str(scratch))
    if "utf" not in os.environ.get("LC_ALL", "").lower():  # Ansible refuses any other encoding
        env["LC_ALL"] = "C.UTF-8" if os.uname().sysname == "Linux" else "en_US.UTF-8"
    return env


def require_in_project(roles: Sequence[Role]) -> None:
    """As `require_in_workspace`, for `bakery check`, which has no workspace."""
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        folder = Path(scratch)
        for role in roles:
            link = folder / playbook.folder_of(role)
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(role.folder)
        (folder / "variables.yml").write_text("{}")
        require_in_workspace(folder, [playbook.folder_of(role) for role in roles if role.kind != "shipped"])


def require_in_workspace(folder: Path, users_roles: Sequence[str]) -> None:
    """Refuse roles that Ansible cannot read, so that a misspelt module costs no launch. They lie below `folder`."""
    if not users_roles:
        return
    (folder / "syntax.yml").write_text(json.dumps([{"hosts": "all", "roles": users_roles}]))
    program = Path(sysconfig.get_path("scripts"), "ansible-playbook")
    argv = [str(program), "--syntax-check", "-i", "builder,", "-e", "@variables.yml", "syntax.yml"]
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch:
        env = ansible_environment(dict(os.environ), Path(scratch))
        env |= {"ANSIBLE_CONFIG": str(assets.ANSIBLE / "ansible.cfg"), "ANSIBLE_STDOUT_CALLBACK": "default"}
        done = process.run(argv, check=False, cwd=folder, env=env)
    # A variable that an earlier role or a fact provides is not known yet.
    if done.returncode and "is undefined" not in done.stderr:
        details = done.stderr[max(0, done.stderr.find("[ERROR]")) :]
        for start_of_paths in (folder / "own", folder, Path.cwd()):
            details = details.replace(f" {start_of_paths}/", " ")
        remedy = "Correct it. A role that yours depends on must be in `roles` too."
        raise BadInput("Ansible cannot read the recipe's roles.", remedy, process.tail(details))
