"""The folder in which Packer runs: the template, the playbook, the roles, their variables and the builder's inputs."""

import shlex
from pathlib import Path

from bakery.aws import deadline
from bakery.bake import builder_inputs, play
from bakery.bake.ami import scratch_disk, template
from bakery.bake.plan import Step
from bakery.bake.spec import BuildSpec
from bakery.core import files
from bakery.core.files import Json
from bakery.core.frozen import BigFiles
from bakery.core.settings import Settings
from bakery.registry.manifest import RecipeFacts
from bakery.remote import ssh

NAMES = (template.FILE, "ansible", "deadline.sh", "inputs.tar", scratch_disk.SCRIPT.name)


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
    play.write(folder / "ansible", step.spec, big_files, _variables(step, settings, launch))
    (folder / "deadline.sh").write_text(deadline.user_data("@EXPIRES@"))
    (folder / scratch_disk.SCRIPT.name).write_bytes(scratch_disk.SCRIPT.read_bytes())
    template.write(folder, step, settings, launch)
    builder_inputs.write(folder / "inputs.tar", to_upload or step.spec, big_files, files.dump_versioned(facts.plain()))


def _variables(step: Step, settings: Settings, launch: template.Launch) -> Json:
    """The variables that say only how this builder is reached and where it compiles."""
    variables = {
        "bakery_tmpfs_gib": step.recipe.written.builder.tmpfs_gib,
        "ansible_python_interpreter": step.spec.variables.derived["bakery_python"],
    }
    if launch.route == "session_manager":
        proxy = shlex.join(ssh.proxy_command(launch.region, settings.profile, "%h"))
        variables["ansible_ssh_common_args"] = shlex.join(["-o", f"ProxyCommand={proxy}"])
    return variables
