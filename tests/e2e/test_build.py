"""The pipeline, on recipes that bake in seconds."""

import hashlib
import json
import os
import pty
import re
import shlex
import signal
import subprocess
from datetime import datetime

import pytest

from tests import clock
from tests.project import ASCII_LOCALE, BIN, tags_of, until

TRACKED = {"WANDB_MODE": ""}
AWKWARD = """${x} %{y} {{ z }} $(id) "q" 'é' \\n"""
SECRET = "planted_secret_value_123"
# Real-looking credentials and a profile that does not exist: --local must ignore both.
PLANTED = {"AWS_ACCESS_KEY_ID": "A", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_PROFILE": "none", "MY_SECRET": SECRET}
PLANTED |= {"HUB": f"{SECRET}-{AWKWARD}"}
PLANTED |= {"WANDB_API_KEY": SECRET.ljust(40, "0"), "WANDB_MODE": "offline"}


@pytest.fixture(scope="module")
def image(cloud):
    cloud.write("recipes/my data/run.sh", "echo from a file").chmod(0o755)
    cloud.write(
        "recipes/roles/mine/tasks/main.yml",
        """
        - ansible.builtin.copy: {dest: /etc/greeting, content: "{{ greeting }}|{{ ansible_facts.os_family }}"}
        - ansible.builtin.command: "echo {{ api_token }} {{ lookup('env', 'MY_SECRET') }}"
        - ansible.builtin.debug: {msg: "{{ bakery_secrets.HUB }}"}
        - ansible.builtin.copy: {dest: /etc/hub-digest, content: "{{ bakery_secrets.HUB | hash('sha256') }}"}
        - ansible.builtin.shell: stat -f -c %T {{ bakery_build }}/ > /etc/build-fs
        """,
    )
    cloud.write(
        "recipes/roles/mine/checks/main.yml", 'checks: [{name: greets, run: grep -F "$greeting" /etc/greeting}]'
    )
    recipe = {
        "os": "debian13",
        "builder": {"tmpfs_gib": 1, "disk_gib": 30, "scratch_disk": True},
        "files": {"./my data": "/opt/my data", "./my data/run.sh": "~/bin/"},
        "roles": ["./roles/mine"],
        "vars": {"greeting": AWKWARD, "api_token": SECRET + "-var"},
        "secrets": ["HUB"],
        "tags": {"team": "infra", "odd": AWKWARD, "hcl": AWKWARD.replace("{{", "$${")},
    }
    cloud.write("recipes/tiny.yaml", json.dumps(recipe))
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], cwd=cloud.dir, check=True)
    return cloud.build("tiny", env=PLANTED | ASCII_LOCALE)


def test_the_image_is_registered_private_encrypted_and_tagged(cloud, image):
    assert re.fullmatch(r"tiny-\d{8}\.1", image["name"]) and image["reused"] is False
    [ami] = cloud.client().describe_images(Filters=[{"Name": "name", "Values": [image["name"]]}])["Images"]
    disk, tags = ami["BlockDeviceMappings"][0]["Ebs"], tags_of(ami)
    assert ami["ImageId"] == image["ami_id"]
    assert ami["Public"] is False
    assert ami["ImdsSupport"] == "v2.0"
    assert disk["Encrypted"] is True
    assert disk["DeleteOnTermination"] is True
    assert disk["VolumeSize"] == 30
    assert tags["bakery:state"] == "ready"
    assert tags["bakery:fingerprint"] == image["fingerprint"]
    assert tags["odd"] == AWKWARD
    assert "bakery:expires" not in tags
    assert cloud.leftovers() == []


def test_the_scratch_disk_is_neither_in_the_image_nor_left_behind(cloud, image):
    [builder] = [i for i in cloud.instances() if tags_of(i).get("Name") == image["name"] and is_builder(i)]
    disks = {mapping["DeviceName"]: mapping["Ebs"]["VolumeId"] for mapping in builder["BlockDeviceMappings"]}
    [ami] = cloud.client().describe_images(ImageIds=[image["ami_id"]])["Images"]
    assert [mapping["DeviceName"] for mapping in ami["BlockDeviceMappings"]] == ["/dev/xvda"]
    assert disks["/dev/xvdbk"] not in [volume["VolumeId"] for volume in cloud.client().describe_volumes()["Volumes"]]
    assert "so the build trees stay on the root volume" in cloud.run("show", image["name"], "--log").stdout


def is_builder(instance):
    return tags_of(instance)["bakery:role"] == "builder"


def test_builder_and_test_instance_were_tagged_at_launch(cloud, image):
    first = [tags_of(i) for i in cloud.instances() if tags_of(i).get("Name", "").startswith(image["name"])]
    assert sorted(tags["bakery:role"] for tags in first) == ["boot-test", "builder"]
    assert all(tags["bakery:run"] and tags["bakery:expires"] for tags in first)
    assert {tags["hcl"] for tags in first} == {AWKWARD.replace("{{", "$${")}


@pytest.fixture(scope="class")
def ssh(cloud, image):
    with cloud.instance(image, UserData="#!/bin/sh\necho ran > /tmp/user-data") as run:
        yield run


class TestAnInstanceOfTheImage:
    def test_a_role_got_facts_and_its_variable_as_text(self, ssh):
        assert ssh("cat /etc/greeting") == f"{AWKWARD}|Debian"

    def test_a_role_got_its_secret_as_text(self, ssh):
        assert ssh("cat /etc/hub-digest") == hashlib.sha256(PLANTED["HUB"].encode()).hexdigest()

    def test_the_build_folder_was_in_memory(self, ssh):
        assert ssh("cat /etc/build-fs") == "tmpfs"

    def test_files_kept_their_mode_and_got_their_owner(self, ssh):
        assert ssh("'/opt/my data/run.sh'") == "from a file"
        assert ssh("stat -c %U ~/bin/run.sh") == "admin"

    def test_it_holds_its_manifest(self, ssh, image):
        assert json.loads(ssh("cat /etc/bakery/manifest.json"))["fingerprint"] == image["fingerprint"]

    def test_user_data_runs(self, ssh):
        assert ssh("cloud-init status --wait >/dev/null; cat /tmp/user-data") == "ran"

    def test_a_search_for_the_secret_finds_only_the_copy_planted_for_it(self, ssh):
        # The brackets keep sudo's log of this very command from matching.
        pattern = f"'{SECRET[:-1]}[{SECRET[-1]}]'"
        ssh(f"echo {SECRET} >/var/tmp/planted")
        assert ssh(f"sudo grep -rl -D skip {pattern} /etc /home /root /opt /var /tmp") == "/var/tmp/planted"


def test_the_manifest_records_base_commit_packages_checks_and_times(cloud, image):
    shown = cloud.json("show", "tiny")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=cloud.dir, text=True).strip()
    assert shown["schema"] == 1
    assert shown["git"]["commit"] == commit
    assert shown["base"]["owner"] == "136693071363"
    assert "openssh-server" in {package["name"] for package in shown["packages"]["system"]}
    assert ("greets", "passed") in {(check["name"], check["status"]) for check in shown["checks"]}
    assert shown["timings"]["roles"]["mine"] > 0
    assert "passed      mine: greets" in cloud.run("show", "tiny").stdout
    log = cloud.run("show", "tiny", "--log").stdout
    assert "[redacted] [redacted]" in log and "[ERROR]" not in log


def test_the_wandb_run_reads_back(cloud, image):
    run = cloud.last_wandb_run(holding="TASK [mine")
    assert run.config["ami_id"] == image["ami_id"]
    assert run.config["client"]["packer"] == "1.9.5"
    assert run.config["builder"]["glibc"] == "2.41" and run.config["git_commit"]
    assert run.summary["role_seconds/mine"] > 0 and run.summary["checks/failed"] == 0
    [artifact] = [artifact for artifact in run.of("artifact") if artifact["type"] == "ami"]
    assert image["version"] in artifact["aliases"]
    assert run.of("exit")[0]["exit_code"] == 0


def test_no_secret_is_stored_anywhere(cloud, image):
    places = [cloud.state / name for name in ("wandb", "wandb-data", "local/objects", "local/logs", "local/state")]
    cloud.run("render", "tiny", "--set", "vars.api_token=none", "--out", cloud.home / "rendered", env=PLANTED)
    found = subprocess.run(["grep", "-rl", SECRET, *places, cloud.home / "rendered"], capture_output=True)
    assert found.returncode == 1
    assert found.stdout == b""


def test_the_boot_test_searched_the_disk_for_the_secret(cloud, image):
    checks = {check["name"]: check["status"] for check in cloud.json("show", "tiny")["checks"]}
    assert checks["no secret of the bake is on the disk"] == "passed"


def test_a_bake_without_its_secret_is_refused_before_the_launch(cloud, image):
    launched = len(cloud.instances())
    assert "needs HUB from the environment" in cloud.run("build", "tiny", "--force", code=2).stderr
    assert len(cloud.instances()) == launched


def test_a_second_build_launches_nothing_and_applies_new_tags(cloud, image):
    launched = len(cloud.instances())
    [step] = cloud.json("plan", "tiny")
    assert step["action"] == "reuse"
    assert step["fingerprint"] == image["fingerprint"]
    again = cloud.build("tiny", "--set", "tags.new=1", "--set", "builder.spot=true")
    assert again["reused"] is True
    assert again["ami_id"] == image["ami_id"]
    assert len(cloud.instances()) == launched
    assert tags_of(cloud.client().describe_images(ImageIds=[image["ami_id"]])["Images"][0])["new"] == "1"


def test_the_plan_says_what_changed(cloud, image):
    [step] = cloud.json("plan", "tiny", "--set", "vars.greeting=hi")
    assert step["action"] == "bake"
    assert step["reason"] == f"changed since {image['version']}: vars"


def test_the_python_api_builds_and_resolves(cloud, image):
    done = cloud.python("import bakery; print(bakery.build('tiny')[-1].reused, bakery.resolve('tiny:latest').ami_id)")
    assert done.stdout.split() == ["True", image["ami_id"]], done.stderr


@pytest.mark.slow
def test_a_spot_child_shows_live_progress_and_with_set_moves_no_channel(cloud, image):
    cloud.recipe("child", "base: {recipe: tiny}\nbuilder: {spot: true, disk_type: io2}", shell="sleep 1")
    ours, theirs = pty.openpty()
    argv = [BIN / "bakery", "build", "child", "--json", "--set", "vars.x=1"]
    env = cloud.env | TRACKED | {"CI": "", "TERM": "xterm", "COLUMNS": "150", "BAKERY_MITOGEN": "false"}
    build = subprocess.Popen(argv, cwd=cloud.dir, env=env, stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError):  # how a terminal ends
        while True:
            screen += os.read(ours, 65536)
    assert build.wait() == 0, screen.decode()
    parent, child = json.loads(build.stdout.read())
    assert re.search(rb"\d:\d\d:\d\d.*Bake child.*child: Script of child", screen)
    assert parent["reused"] is True
    assert child["reused"] is False
    assert "spot" in {instance.get("InstanceLifecycle") for instance in cloud.instances()}
    assert cloud.last_wandb_run().config["parent"] == f"tiny:{image['version']}"
    assert "greets" in {check["name"] for check in cloud.json("show", child["name"])["checks"]}
    assert child["version"] in cloud.run("resolve", "child", code=1).stderr
    assert cloud.leftovers() == []


def test_a_misspelt_module_costs_no_launch(cloud):
    cloud.recipe("typo", shell="true")
    cloud.write("recipes/roles/typo/tasks/main.yml", "- coppy: {dest: /x}")
    launched = len(cloud.instances())
    assert "coppy" in cloud.run("build", "typo", code=2).stderr
    assert len(cloud.instances()) == launched
    assert cloud.leftovers() == []


def test_sigterm_ends_the_builder_at_once(cloud):
    cloud.recipe("slow", "os: debian13\nbuilder: {spot: true}", shell="sleep 600")
    build = cloud.start("build", "slow")
    next(line for line in build.stderr if "Script of slow" in line)
    [group] = cloud.instances(["running"])[0]["SecurityGroups"]
    [rule] = cloud.client().describe_security_groups(GroupIds=[group["GroupId"]])["SecurityGroups"][0]["IpPermissions"]
    assert rule["FromPort"] == 22
    assert rule["IpRanges"] == [{"CidrIp": "127.0.0.1/32"}]
    build.send_signal(signal.SIGTERM)
    until(lambda: not cloud.instances(["running"]))
    cloud.finish(build, code=130)
    assert cloud.leftovers() == []


@pytest.mark.slow
def test_a_kept_builder_ends_itself_while_an_instance_of_its_snapshot_lives_on(cloud):
    cloud.recipe("kept", shell="touch /opt/evidence; false")
    error = cloud.run("build", "kept", "--keep-builder", code=1).stderr
    program, *command = shlex.split(re.search(r"^  (ssh .*)", error, re.MULTILINE)[1])
    trusting = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
    subprocess.run([program, *trusting, *command, "test -e /opt/evidence"], check=True)

    # The hardest case: imaged with a reboot, and before the role that cleans up has run.
    ec2, [builder] = cloud.client(), cloud.instances(["running"])
    ami_id = ec2.create_image(InstanceId=builder["InstanceId"], Name="of-the-kept")["ImageId"]
    until(lambda: ec2.describe_images(ImageIds=[ami_id])["Images"][0]["State"] == "available")
    expires = datetime.fromisoformat(tags_of(builder)["bakery:expires"]).timestamp()
    with cloud.instance({"ami_id": ami_id, "ssh_user": "admin"}) as ssh:
        on_builder = [program, *trusting, *command]
        until(lambda: subprocess.run([*on_builder, "systemctl is-active bakery-deadline"]).returncode == 0, 180)
        subprocess.run([*on_builder, clock.set_to(expires)])
        until(lambda: builder["InstanceId"] in [i["InstanceId"] for i in cloud.instances(["terminated"])], 180)
        ssh("cloud-init status --wait; test -e /opt/evidence && ! systemctl cat bakery-deadline")
