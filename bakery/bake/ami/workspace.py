"""The folder in which Packer runs: the template, the playbook, the roles, their variables and the builder's inputs."""

import io
import shlex
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from bakery.aws import deadline
from bakery.bake import builder_inputs, playbook
from bakery.bake.ami import template
from bakery.bake.plan import Step
from bakery.bake.spec import BuildSpec
from bakery.core import files
from bakery.core.files import Json
from bakery.core.frozen import BigFiles
from bakery.core.settings import Settings
from bakery.registry.manifest import RecipeFacts
from bakery.remote import ssh

NAMES = (template.FILE, "ansible", "deadline.sh", "inputs.tar")


def write(
    folder: Path,
    step: Step,
    big_files: BigFiles,
    facts: RecipeFacts,
    settings: Settings,
    launch: template.Launch,
    to_upload: BuildSpec | None = None,
) -> None:
    """Fill the folder from the step's BuildSpec. A builder that has some inputs already gets only `to_upload`."""
    ansible = folder / "ansible"
    for name, tree in step.spec.playbook.items():
        big_files.write_tree(tree, ansible / name)
    for role in step.spec.roles:
        big_files.write_tree(role.files, ansible / playbook.folder_of(role))
    for dependency in step.spec.dependencies:
        big_files.write_tree(dependency.files, ansible / dependency.place)
    for place, content in playbook.files(step.spec).items():
        files.write_atomic(ansible / place, content, 0o600)
    files.write_atomic(ansible / "variables.yml", as_yaml(_variables(step, settings, launch)), 0o600)

    (folder / "deadline.sh").write_text(deadline.user_data("@EXPIRES@"))
    template.write(folder, step, settings, launch)
    builder_inputs.write(folder / "inputs.tar", to_upload or step.spec, big_files, files.dump_versioned(facts.plain()))


def _variables(step: Step, settings: Settings, launch: template.Launch) -> Json:
    """The BuildSpec's variables, and those that say only how this builder is reached and where it compiles."""
    variables = playbook.variables(step.spec)
    variables["bakery_tmpfs_gib"] = step.recipe.written.builder.tmpfs_gib
    variables["ansible_python_interpreter"] = variables["bakery_python"]
    if launch.route == "session_manager":
        proxy = shlex.join(ssh.proxy_command(launch.region, settings.profile, "%h"))
        variables["ansible_ssh_common_args"] = shlex.join(["-o", f"ProxyCommand={proxy}"])
    return variables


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
