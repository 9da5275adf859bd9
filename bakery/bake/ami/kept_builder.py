"""What Packer would do, on a builder that runs already: upload the inputs, run Ansible and make the AMI.

Packer's amazon-ebs can only launch a builder of its own.
"""

import json
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from bakery import aws
from bakery.aws import amis, instances, tags
from bakery.aws.lease import Lease
from bakery.bake import role_syntax
from bakery.bake.ami import scratch_disk
from bakery.bake.ami.transcript import Transcript
from bakery.bake.resume import resumption, steps
from bakery.bake.resume.resumption import Resumption
from bakery.bake.spec import BuildSpec
from bakery.core import process, progress, shell, times, waiting
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.remote import ssh

_RENEW_INPUTS = Path(__file__).with_name("renew-inputs.sh")
_SNAPSHOT_SECONDS = 6 * 3600
# Packer gives these to every playbook.
_PACKERS_VARIABLES = {"packer_build_name": "image", "packer_builder_type": "amazon-ebs"}


def what_it_lacks(spec: BuildSpec, going_on: Resumption) -> tuple[BuildSpec, list[str]]:
    """The BuildSpec without the big inputs that the builder has already, and the paths there that are out of date."""
    stale = ["downloads", "packages", "archives/micromamba"]
    held = going_on.builder.history.downloads
    downloads = {}
    for name, download in spec.downloads.items():
        if held.get(name) == resumption.pin_of(download):
            downloads[name] = replace(download, file=None)
        else:
            downloads[name] = download
            stale += [f"archives/{name}", f"named/{name}"]
    if steps.FILES in steps.keys(spec)[going_on.first :]:
        return replace(spec, downloads=downloads), [*stale, "files"]
    return replace(spec, downloads=downloads, uploads=()), stale


def upload(lease: Lease, host: ssh.Host, tar_file: Path, stale: list[str]) -> None:
    """Unpack the inputs on the builder."""
    progress.detail("Uploading what has changed")
    program, *login = host.command()
    script = shell.script(_RENEW_INPUTS, stale=stale)
    command = [program, "-F", "/dev/null", "-o", "BatchMode=yes", *login, f"sudo bash -c {shlex.quote(script)}"]
    lines: list[str] = []
    redirected = ["sh", "-c", f"exec {shlex.join(command)} <{shlex.quote(str(tar_file))}"]
    if _stream(lease, redirected, lines.append, tar_file.parent, os.environ):
        remedy = "See that it takes our SSH and has room on its disk, or bake without --resume."
        raise BakeryError(f"The inputs could not be sent to {host.alias}.", remedy, process.tail("\n".join(lines)))


def run_ansible(lease: Lease, host: ssh.Host, folder: Path, env: Mapping[str, str], transcript: Transcript) -> bool:
    """Run the workspace's playbook as the Packer template does, and say whether it succeeded."""
    ansible = folder / "ansible"
    inventory = folder / "inventory"
    inventory.write_text(f"builder ansible_host={host.address} ansible_port={host.port} ansible_user={host.user}\n")
    argv = [str(role_syntax.PROGRAM), "--inventory", str(inventory)]
    argv += ["--private-key", str(host.key), "--ssh-extra-args", "-o IdentitiesOnly=yes"]
    argv += ["--extra-vars", json.dumps(_PACKERS_VARIABLES), "--extra-vars", f"@{ansible / 'variables.yml'}"]
    argv.append(str(ansible / "bake.yml"))
    try:
        return (
            _stream(lease, argv, transcript.read, folder, {**env, "ANSIBLE_CONFIG": str(ansible / "ansible.cfg")}) == 0
        )
    finally:
        transcript.end_role()


def _stream(lease: Lease, argv: list[str], on_line: Callable[[str], None], cwd: Path, env: Mapping[str, str]) -> int:
    try:
        return process.stream(argv, on_line, cwd=cwd, env=env, timeout=(lease.expires - times.now()).total_seconds())
    except TimeoutError:
        raise BakeryError("The bake did not finish in the builder's time.", resumption.WITHOUT_RESUME) from None


def start_image(cloud: aws.Cloud, instance: Json, name: str, marks: Mapping[str, str]) -> str:
    """Have EC2 make an AMI of the builder, and give its id."""
    instance_id = instance["InstanceId"]
    # A spot instance cannot be stopped. EC2 reboots it for the snapshot.
    if instance.get("InstanceLifecycle") != "spot":
        progress.detail("Stopping the builder")
        cloud.ec2.stop_instances(InstanceIds=[instance_id])
        instances.wait_until(cloud, [instance_id], "stopped")
    progress.detail(f"Creating the AMI {name}")
    request = scratch_disk.leaving_out(instance)
    request["TagSpecifications"] = tags.specifications(marks, "image", "snapshot")
    with aws.tolerating("InvalidAMIName.Duplicate"):  # our own, if the first reply was lost
        return cloud.ec2.create_image(InstanceId=instance_id, Name=name, **request)["ImageId"]
    [ami] = waiting.wait_for(lambda: amis.own_amis(cloud, {"name": name}), f"{name} to be listed", 300)
    return str(ami["ImageId"])


def await_image(cloud: aws.Cloud, ami_id: str) -> Json:
    """The AMI, once it is available."""

    def available() -> Json | None:
        ami = amis.describe(cloud, ami_id)
        if ami and ami["State"] in amis.FAILED:
            reason = ami.get("StateReason", {}).get("Message", "no reason given")
            raise BakeryError(f"AWS could not make {ami_id}: {reason}.", resumption.WITHOUT_RESUME)
        return ami if ami and ami["State"] == "available" else None

    return waiting.wait_for(available, f"{ami_id} to be available", _SNAPSHOT_SECONDS, cloud.timing.state_pause)
