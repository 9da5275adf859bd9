"""`render` runs real `packer validate` on what it writes."""

import re

import pytest

AMI = "os: debian13\nbase: {ami: ami-0123456789abcdef0}\n"


def rendered(project, recipe="", **settings):
    project.recipe("r", AMI + recipe)
    project.run("render", "r", "--out", "out", env={f"BAKERY_{k.upper()}": v for k, v in settings.items()})
    return re.sub(" +", " ", (project.dir / "out/bake.pkr.hcl").read_text())


def test_the_default_builder_is_private_encrypted_and_ends_itself(project):
    template = rendered(project)
    for line in (
        "temporary_security_group_source_public_ip = true",
        'shutdown_behavior = "terminate"',
        'device_name = "/dev/xvda"',
        "delete_on_termination = true",
        "encrypted = true",
        "max_attempts = 4320",
        'timeadd(timestamp(), "21600s")',
    ):
        assert line in template
    assert "0.0.0.0/0" not in template and "custom_endpoint" not in template and "required_plugins" not in template


def test_builder_options_reach_the_template(project):
    template = rendered(
        project,
        "builder: {spot: true, instance_type: m7i.8xlarge, disk_type: io2, disk_gib: 20}",
        subnet="subnet-0abc",
        instance_profile="baker",
        ssh="session_manager",
        kms_key="alias/ours",
    )
    for line in (
        'spot_instance_types = ["m7i.8xlarge"]',
        'volume_type = "io2"',
        "iops = 3000",
        'subnet_id = "subnet-0abc"',
        'iam_instance_profile = "baker"',
        'ssh_interface = "session_manager"',
        'kms_key_id = "alias/ours"',
    ):
        assert line in template
    assert "throughput" not in template
    assert "ProxyCommand" in (project.dir / "out/ansible/variables.yml").read_text()


def test_the_upgrade_is_rendered_with_its_level(project):
    rendered(project, "upgrade: security")
    assert re.search(r"bakery_upgrade\W+.*security", (project.dir / "out/ansible/variables.yml").read_text())
    assert (project.dir / "out/ansible/roles/recipe_upgrade/files/left-alone.txt").exists()


def test_a_newer_packer_gets_required_plugins(project):
    newer = project.write("packer", "#!/bin/sh\necho Packer v1.15.1\n")
    newer.chmod(0o755)
    assert "required_plugins" in rendered(project, packer=str(newer))


@pytest.mark.parametrize("name", ["ansible", "bake.pkr.hcl"])
def test_it_does_not_overwrite_the_users_files(project, name):
    project.recipe("r", AMI)
    mine = project.write(f"out/{name}", "mine")
    assert "did not write" in project.run("render", "r", "--out", "out", code=2).stderr
    assert mine.read_text() == "mine"
