"""A run of the playbook on any builder: its folder, its environment, and the error if it fails."""

import importlib.util
import io
import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from bakery.bake import playbook, role_syntax
from bakery.bake.spec import BuildSpec
from bakery.bake.transcript import UNPACKS_OUTPUT, AnsibleTranscript
from bakery.core import assets, files, process
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.core.frozen import BigFiles
from bakery.core.settings import Settings
from bakery.recipe import secret_values

_NOT_FOR_ROLES = ("WANDB_", "SSH_AUTH_SOCK")
# The role gives a script's last lines, and then says where it failed.
_OF_A_SCRIPT = "recipe_scripts: "
_SCRIPT_FAILURE = re.compile(r"(?P<output>.*)^(?P<cause>The script .*)", re.DOTALL | re.MULTILINE)


def write(ansible: Path, spec: BuildSpec, big_files: BigFiles, of_the_builder: Json) -> None:
    """Fill the folder `ansible` with the playbook, the roles and their variables, to which the backend adds some."""
    for name, tree in spec.playbook.items():
        big_files.write_tree(tree, ansible / name)
    for role in spec.roles:
        big_files.write_tree(role.files, ansible / playbook.folder_of(role))
    for dependency in spec.dependencies:
        big_files.write_tree(dependency.files, ansible / dependency.place)
    for place, content in playbook.files(spec).items():
        files.write_atomic(ansible / place, content, 0o600)
    files.write_atomic(ansible / "variables.yml", as_yaml(playbook.variables(spec) | of_the_builder), 0o600)


def require_readable_roles(ansible: Path, spec: BuildSpec) -> None:
    """Refuse users' roles that Ansible cannot read, in a folder that `write` has filled."""
    users_roles = [playbook.folder_of(role) for role in spec.roles if role.kind != "shipped"]
    role_syntax.require_in_workspace(ansible, users_roles)


def environment(
    inherited: Mapping[str, str], scratch: Path, settings: Settings, secrets: Mapping[str, str]
) -> dict[str, str]:
    """Ansible's environment, with the recipe's secrets. Its temporary files go to `scratch`."""
    kept = {name: value for name, value in inherited.items() if not name.startswith(_NOT_FOR_ROLES)}
    env = role_syntax.ansible_environment(kept, scratch)
    mitogen = importlib.util.find_spec("ansible_mitogen") if settings.mitogen else None
    if mitogen and mitogen.origin:
        folders = [assets.ANSIBLE / "strategy", Path(mitogen.origin).parent / "plugins" / "strategy"]
        env["ANSIBLE_STRATEGY_PLUGINS"] = os.pathsep.join(map(str, folders))
        env["ANSIBLE_STRATEGY"] = "bakery_mitogen"
    return env | {secret_values.BUNDLE: json.dumps(secrets), UNPACKS_OUTPUT: "1"}


def failure(transcript: AnsibleTranscript) -> BakeryError:
    """The error for a run that failed."""
    task = transcript.failed_task
    if task is None:
        return BakeryError("Ansible failed.", "Correct what it names.", transcript.last_words())
    if task.name.startswith(_OF_A_SCRIPT) and (parts := _SCRIPT_FAILURE.fullmatch(task.output)):
        return BakeryError(parts["cause"], "Correct the script, and build again.", parts["output"])
    output = process.tail(task.output or transcript.last_words(), 25)
    return BakeryError(f"The task '{task.name}' failed.", "Correct it or the recipe.", output)


class _TextRepresenter(SafeRepresenter):
    """Quotes every string, and marks one with a brace `!unsafe`, so that Ansible never takes it for a template."""

    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("!unsafe" if "{" in text else "tag:yaml.org,2002:str", text, style='"')

    def ignore_aliases(self, data: Any) -> bool:
        return True


_TextRepresenter.add_representer(str, _TextRepresenter.represent_text)


def as_yaml(variables: Json) -> str:
    """Variables as a file from which Ansible reads back just these values."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _TextRepresenter
    yaml.version = (1, 1)
    yaml.allow_unicode = False
    yaml.width = sys.maxsize
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(variables, text)
    return text.getvalue()
