"""`resolve --format env` in a real shell."""

import subprocess

from bakery.export import launchers
from bakery.registry.images import Image

# `env_settings` in util.py of ncluster 0.1.91, which fails at import on any other exported NCLUSTER name.
KNOWN_TO_NCLUSTER = {
    "NCLUSTER_AUTHORIZED_KEYS",
    "NCLUSTER_AWS_FAST_ROOTDISK",
    "NCLUSTER_AWS_FORCE_CREATE_RESOURCES",
    "NCLUSTER_AWS_PLACEMENT_GROUP",
    "NCLUSTER_DISABLE_PDB_HANDLER",
    "NCLUSTER_RUNNING_UNDER_CIRCLECI",
    "NCLUSTER_SSH_USERNAME",
    "NCLUSTER_ZONE",
}
IMAGE = Image("efa", "20260101.1", "efa-20260101.1", "ami-1", "us-east-1", "f", "ec2-user", {})


def after_eval(command):
    argv = ["/bin/sh", "-c", f'eval "$1"; {command}', "sh", launchers.shell_variables(IMAGE)]
    return subprocess.check_output(argv, env={}, text=True)


def test_the_shell_gets_the_id_the_name_and_the_user():
    assert after_eval('echo "$AMI $NCLUSTER_IMAGE $NCLUSTER_SSH_USERNAME"') == "ami-1 efa-20260101.1 ec2-user\n"


def test_a_program_gets_all_three_and_no_name_that_stops_ncluster():
    exported = dict(line.split("=", 1) for line in after_eval("env").splitlines())
    assert {name for name in exported if name.startswith("NCLUSTER")} <= KNOWN_TO_NCLUSTER
    values = [exported[name] for name in ("AMI", "AMI_NAME", "NCLUSTER_SSH_USERNAME")]
    assert values == ["ami-1", "efa-20260101.1", "ec2-user"]
