"""After any fault, channels point at good images, nothing bills, and running again finishes the job."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from bakery.local.ec2 import wire
from tests import faults
from tests.faults import Stage, require_good_channels
from tests.project import until
from tests.proxy import Proxy

STAGES = {
    "build": [
        Stage("PutObject"),  # the version's claim
        Stage("ImportKeyPair"),
        Stage("RunInstances"),
        Stage("CreateImage"),
        Stage("ModifyImageAttribute"),
        Stage("RunInstances", 2),  # the boot test
        Stage("PutObject", 4),  # the log, just before the manifest
        Stage("PutObject", 5),  # the manifest
        Stage("DeleteTags"),  # just after `ready`
        Stage("PutParameter"),
    ],
    "publish": [Stage("PutObject"), Stage("CopyImage"), Stage("DeleteTags"), Stage("PutParameter", 3)],
    "promote": [Stage("PutObject"), Stage("PutParameter")],
    "prune": [Stage("PutObject"), Stage("DeregisterImage")],
    "cluster": [Stage("CreateSecurityGroup"), Stage("RunInstances"), Stage("AllocateAddress"), Stage("CreateTags")],
}
DEFAULT = {
    ("cluster", "RunInstances", "ctrl-c"),
    ("prune", "PutObject", "sigterm"),
    ("cluster", "AllocateAddress", "sigkill"),
    ("prune", "DeregisterImage", "throttling"),
    ("promote", "PutParameter", "http-500"),
    ("promote", "PutObject", "expired"),
    ("publish", "CopyImage", "lost-reply"),
}
CASES = [
    pytest.param(command, stage, fault, marks=() if (command, str(stage), fault) in DEFAULT else pytest.mark.slow)
    for fault in faults.EXITS
    for command, stages in STAGES.items()
    for stage in stages
]


def scenario(site, tiny, command):
    """The command's arguments, and a function that says whether its job is done."""
    name = faults.new_name()

    def ids(region="us-east-1"):
        wanted = [{"Name": "name", "Values": [f"{name}-*"]}]
        return [found["ImageId"] for found in site.client(region=region).describe_images(Filters=wanted)["Images"]]

    def channel(which, region="us-east-1"):
        return site.client("ssm", region).get_parameter(Name=f"/bakery/{name}/{which}")["Parameter"]["Value"]

    if command == "build":
        site.recipe(name)
        return ["build", name], lambda: [channel("latest")] == ids()
    if command == "cluster":
        arguments = ["cluster", "up", name, "--image", "tiny", "--nodes", "1", "--instance-type", "p4d.24xlarge"]

        def is_up():
            counts = len(site.instances(["running"])), len(site.client().describe_addresses()["Addresses"])
            site.run("cluster", "down", name, "--yes")
            return counts == (1, 1)

        return arguments, is_up
    new = site.copies(tiny, name, [1, 2])[2]
    if command == "promote":
        return ["promote", new, "edge"], lambda: channel("edge") == new and len(site.json("history", name)) == 1
    site.run("promote", new, "edge")
    if command == "prune":
        return ["prune", name, "--keep", "1", "--yes"], lambda: ids() == [new]
    return ["publish", new, "--to-region", "us-west-2"], lambda: [channel("edge", "us-west-2")] == ids("us-west-2")


@pytest.mark.parametrize(("command", "stage", "fault"), CASES, ids=str)
def test_a_fault_at_a_stage(site, tiny, command, stage, fault):
    arguments, is_done = scenario(site, tiny, command)
    done = faults.run(site, arguments, stage, fault)
    if (command, stage.action, fault) == ("cluster", "CreateTags", "expired"):  # SSH can still end the nodes
        until(lambda: not site.instances(["running"]))
    faults.sweep_if_needed(site, fault)
    faults.require_fitting_end(done, fault)
    require_good_channels(site)
    if done.returncode:
        assert site.leftovers() == []
        site.run(*arguments)
    assert is_done()
    assert site.leftovers() == []


@pytest.mark.slow
def test_a_with_block_that_outlasts_its_credentials_still_ends_its_nodes(site, tiny):
    script = "import bakery\nwith bakery.Cluster.launch('late', image='tiny', nodes=1): open('expired', 'w')"
    with Proxy(site, lambda call: call.error("ExpiredToken") if (site.dir / "expired").exists() else None) as proxy:
        assert "1 of 1 nodes were ended over SSH" in site.python(script, env=proxy.env).stderr
    until(lambda: not site.instances(["running"]))
    site.run("cluster", "down", "late", "--yes")
    assert site.leftovers() == []


@pytest.mark.slow
@pytest.mark.parametrize("accident", ["spot builder reclaimed", "local cloud killed"])
def test_an_accident_during_a_role(site, tiny, accident):
    name = faults.new_name()
    site.recipe(name, "os: debian13\nbuilder: {spot: true}", shell="sleep {{ lookup('env', 'NAP') or 0 }}")
    build = site.start("build", name, env={"NAP": "600"})
    next(line for line in build.stderr if "Script of" in line)
    if accident == "local cloud killed":
        os.kill(site.json("local", "status")["pid"], signal.SIGKILL)
    else:
        site.client().terminate_instances(InstanceIds=[site.instances(["running"])[0]["InstanceId"]])
    assert f"Script of {name}' failed" in site.finish(build, code=1).stderr
    assert site.leftovers() == []
    require_good_channels(site)
    if accident == "local cloud killed":  # the one that may damage state
        assert site.build(name)["ami_id"] == site.json("resolve", name)["ami_id"]


@pytest.mark.slow
def test_an_image_that_appears_after_packer_gave_up_is_removed(site, tiny):
    site.recipe("late")

    def never_ready(call):
        waiting = call.action == "DescribeImages" and proxy.count("CreateImage") and "ImageId.1" in call.form
        failed = "<imagesSet><item><imageState>failed</imageState></item></imagesSet>"
        return (200, f"<DescribeImagesResponse>{failed}</DescribeImagesResponse>") if waiting else None

    with Proxy(site, never_ready) as proxy:
        assert "Packer failed" in site.run("build", "late", code=1, env=proxy.env).stderr
    assert site.leftovers() == []


@pytest.fixture(scope="module")
def rough_build(site, tiny):
    """One bake through three troubles: a full quota, an image that Packer loses sight of, and a stale listing."""
    site.recipe("rough")
    polls_of_the_image = []

    def stale_listing():
        [found] = site.client().describe_images(Filters=[{"Name": "name", "Values": ["rough-*"]}])["Images"]
        found["Tags"] = [{"Key": "bakery:state", "Value": "building"}]
        keys = ("ImageId", "Name", "State", "Tags", "BlockDeviceMappings")
        return 200, wire.serialize("DescribeImages", {"Images": [{key: found[key] for key in keys}]})

    def trouble(call):
        if call.action == "RunInstances" and proxy.count(call.action) <= 2:
            return call.error("VcpuLimitExceeded")
        if call.action != "DescribeImages" or not proxy.count("CreateImage"):
            return None
        if proxy.count("DeleteTags") and "tag:bakery:lease" in call.form.values():
            return stale_listing()
        if "ImageId.1" in call.form and not proxy.count("ModifyImageAttribute"):
            ids = [call.form["ImageId.1"]]
            until(lambda: site.client().describe_images(ImageIds=ids)["Images"][0]["State"] == "available")
            polls_of_the_image.append(call)
            return call.error("InvalidAMIID.NotFound") if len(polls_of_the_image) > 1 else None
        return None

    with Proxy(site, trouble) as proxy:
        done = site.run("--json", "build", "rough", env=proxy.env)
    return SimpleNamespace(image=json.loads(done.stdout)[0], stderr=done.stderr, proxy=proxy)


@pytest.mark.slow
def test_a_builder_waits_out_a_full_quota(rough_build):
    assert "VcpuLimitExceeded. Waiting for other instances to end" in rough_build.stderr


@pytest.mark.slow
def test_a_bake_goes_on_with_an_image_that_packer_lost_sight_of(site, rough_build):
    assert "Error searching for AMI" in site.run("show", "rough", "--log").stdout


@pytest.mark.slow
def test_a_stale_listing_after_the_registration_removes_nothing(site, rough_build):
    assert rough_build.proxy.count("DeregisterImage") == rough_build.proxy.count("DeleteSnapshot") == 0
    assert site.json("resolve", "rough")["ami_id"] == rough_build.image["ami_id"]
    assert site.leftovers() == []


@pytest.mark.slow
def test_credentials_that_expire_during_the_snapshot_end_the_bake_and_name_the_sweep(site, tiny):
    site.recipe("lapsed")

    def expire(call):
        return call.error("RequestExpired") if proxy.count("CreateImage") and call.action != "CreateImage" else None

    with Proxy(site, expire) as proxy:
        error = site.run("build", "lapsed", code=1, env=proxy.env | {"BAKERY_RUN_ID": "lapsed"}).stderr
    assert "expired during the bake" in error
    assert "A stopped builder cannot" in error and "bakery sweep --run lapsed --yes" in error
    site.run("sweep", "--run", "lapsed", "--yes")
    assert site.leftovers() == []


@pytest.mark.slow
def test_a_full_disk_says_so_and_leaves_nothing(site, tiny):
    site.recipe("chatty", shell="seq 20000")
    logs = site.state / "local/logs"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16k", "full", logs], check=True)
    try:
        assert "Free some disk space" in site.run("build", "chatty", code=1).stderr
    finally:
        subprocess.run(["umount", logs], check=True)
    assert site.leftovers() == []


@pytest.fixture(scope="module")
def siblings(site, tiny):
    """Two children of one parent, baked side by side. One has a role that fails."""
    site.recipe("left", "base: {recipe: tiny}")
    site.recipe("right", "base: {recipe: tiny}", shell="echo the last words; exit 7")
    error = site.run("build", "right", "left", "--jobs", "2", code=1, env={"WANDB_MODE": ""}).stderr
    return SimpleNamespace(error=error, leftovers=site.leftovers())


def test_siblings_bake_side_by_side_on_one_parent(siblings):
    assert siblings.error.count("tiny: reuse") == 1
    assert siblings.error.index("left| Launching") < siblings.error.index("failed after")


def test_one_siblings_failure_does_not_stop_the_other(site, siblings):
    assert site.json("resolve", "left")["recipe"] == "left"


def test_a_failing_role_shows_its_task_its_output_and_the_log(siblings):
    assert "right: Script of right' failed" in siblings.error
    assert "the last words" in siblings.error
    log = Path(re.search(r"^Log: (.*)", siblings.error, re.MULTILINE)[1])
    assert "the last words" in log.read_text()


def test_a_failing_role_leaves_no_image_and_nothing_else(site, siblings):
    site.run("resolve", "right", code=1)
    assert siblings.leftovers == []


def test_a_failed_bake_is_a_failed_run_in_wandb(site, siblings):
    run = site.last_wandb_run(holding="the last words")
    assert run.summary["status"] == "failed"
    assert run.of("exit")[0]["exit_code"] == 1


@pytest.mark.slow
def test_a_base_of_another_system_is_refused(site, tiny):
    site.recipe("mistaken", f"os: debian12\nbase: {{ami: {tiny['ami_id']}}}")
    error = site.run("build", "mistaken", code=1).stderr
    assert "The base image is debian 13, but the recipe's os is debian 12" in error
