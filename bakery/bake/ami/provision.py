"""Running Ansible's syntax check and `packer build` in a workspace."""

import importlib.util
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from bakery import aws
from bakery.aws import credentials
from bakery.aws.lease import Lease
from bakery.bake import playbook
from bakery.bake.ami import expiry, failures
from bakery.bake.ami.packer import Packer
from bakery.bake.ami.transcript import Transcript
from bakery.bake.spec import FrozenRole
from bakery.core import process, times
from bakery.core.errors import BadInput, BakeryError

# After its deadline the builder is gone, but its snapshot may take hours more.
_SNAPSHOT_SECONDS = 6 * 3600
_USERS_ANSIBLE = ("ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_VAULT_PASSWORD_FILE", "ANSIBLE_VERBOSITY")


def _environment(cloud: aws.Cloud, packer: Packer, folder: Path) -> dict[str, str]:
    """The environment of Packer and Ansible: ours, without what would change the bake behind the recipe's back."""
    local = cloud.endpoint.variables() if cloud.endpoint else None
    inherited = credentials.environment(folder, cloud.settings.profile, local)
    env = {
        name: value
        for name, value in inherited.items()
        if name in _USERS_ANSIBLE or not name.startswith(("ANSIBLE_", "PKR_VAR_", "WANDB_", "SSH_AUTH_SOCK"))
    }
    # A cancelled Packer leaves a private key in TMPDIR, so that is inside the folder that we delete.
    scratch = folder / "tmp"
    scratch.mkdir(exist_ok=True)
    env |= dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_SSH_CONTROL_PATH_DIR"), str(scratch))
    if "utf" not in os.environ.get("LC_ALL", "").lower():  # Ansible refuses any other encoding
        env["LC_ALL"] = "C.UTF-8" if os.uname().sysname == "Linux" else "en_US.UTF-8"
    mitogen = importlib.util.find_spec("ansible_mitogen") if cloud.settings.mitogen else None
    if mitogen and mitogen.origin:
        env["ANSIBLE_STRATEGY_PLUGINS"] = str(Path(mitogen.origin).parent / "plugins" / "strategy")
        env["ANSIBLE_STRATEGY"] = "mitogen_linear"
    return env | packer.variables()


def check_syntax(cloud: aws.Cloud, packer: Packer, folder: Path, roles: Sequence[FrozenRole]) -> None:
    """Refuse a user's role that Ansible cannot read, so that a misspelt module costs no launch."""
    users_roles = [playbook.folder_of(role) for role in roles if role.kind != "shipped"]
    if not users_roles:
        return
    ansible = folder / "ansible"
    (ansible / "syntax.yml").write_text(json.dumps([{"hosts": "all", "roles": users_roles}]))
    argv = ["ansible-playbook", "--syntax-check", "-i", "builder,", "-e", "@variables.yml", "syntax.yml"]
    env = _environment(cloud, packer, folder) | {"ANSIBLE_CONFIG": "ansible.cfg", "ANSIBLE_STRATEGY": "linear"}
    done = process.run(argv, check=False, cwd=ansible, env=env)
    # A variable that an earlier role or a fact provides is not known yet.
    if done.returncode and "is undefined" not in done.stderr:
        from_the_error = done.stderr[max(0, done.stderr.find("[ERROR]")) :]
        details = from_the_error.replace(f"{ansible}/own/", "").replace(f"{ansible}/", "")
        remedy = "Correct it. A role that yours depends on must be in `roles` too."
        raise BadInput("Ansible cannot read the recipe's roles.", remedy, process.tail(details))


def run(
    lease: Lease, packer: Packer, folder: Path, transcript: Transcript, keep: bool, on_launch: Callable[[str], None]
) -> None:
    """Run `packer build` once. With `keep`, Packer leaves the builder as it is after a failure."""
    packer.install_plugins(folder)
    argv = [str(packer.path), "build", "-color=false", f"-on-error={'abort' if keep else 'cleanup'}", "."]
    timeout = (lease.expires - times.now()).total_seconds() + _SNAPSHOT_SECONDS
    env = _environment(lease.cloud, packer, folder)
    watch = expiry.Watch(lease)
    transcript.start_run(on_launch)
    try:
        code = process.stream(argv, transcript.read, cwd=folder, env=env, timeout=timeout, on_silence=watch.check)
    except TimeoutError:
        raise BakeryError(f"Packer did not finish in {times.human(timeout)}.", "Bake again.") from None
    finally:
        transcript.end_role()
    # Packer gives up if one listing lacks the image that it has just seen, and leaves that image as it is.
    lost_sight_of_image = transcript.ami_id and "Error searching for AMI" in transcript.packer_error()
    if code and not lost_sight_of_image:
        raise failures.of(transcript)
