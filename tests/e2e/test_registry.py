"""The registry on the local cloud. The slow tests here repeat, through real calls, what unit tests decide."""

import json
import signal
from functools import partial

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from tests.project import until
from tests.proxy import Proxy

OURS, FRIEND = "123456789012", "222222222222"
TRACKED = {"WANDB_MODE": ""}


@pytest.fixture(scope="module")
def baked(cloud):
    """Two real images of one recipe, baked at the same time."""
    cloud.write("bakery.toml", 'kms_key = "alias/ours"')
    cloud.recipe("web", "os: debian13\nvars: {note: a|b}")
    builds = [cloud.start("build", "web", "--json", *sets) for sets in ([], ["--set", "vars.note=<c>", "--force"])]
    return sorted((json.loads(cloud.finish(build).stdout)[0] for build in builds), key=lambda image: image["version"])


@pytest.fixture
def series(cloud, baked):
    """Makes more versions than it is worth baking."""
    return partial(cloud.copies, baked[0])


def pointer(cloud, name, region="us-east-1"):
    return cloud.client("ssm", region).get_parameter(Name=f"/bakery/{name}")["Parameter"]["Value"]


def names(cloud, recipe, region="us-east-1"):
    filters = [{"Name": "name", "Values": [f"{recipe}-2*"]}]
    return sorted(
        i["Name"] for i in cloud.client(region=region).describe_images(Owners=["self"], Filters=filters)["Images"]
    )


def test_two_bakes_at_once_share_no_version(cloud, baked):
    assert [image["version"][-2:] for image in baked] == [".1", ".2"]
    assert [row["ami_id"] for row in cloud.json("images", "web")] == [image["ami_id"] for image in baked]
    assert cloud.leftovers() == []


@pytest.mark.slow
def test_every_spelling_and_format_resolves(cloud, baked):
    image = cloud.json("resolve", "web")
    for spelling in ("web:latest", f"web:{image['version']}", image["name"], image["ami_id"]):
        assert cloud.run("resolve", spelling).stdout.strip() == image["ami_id"]
    assert cloud.run("resolve", "web", "--format", "name").stdout.strip() == image["name"]
    assert json.loads(cloud.run("resolve", "web", "--format", "regions").stdout) == {"us-east-1": image["ami_id"]}
    assert cloud.run("resolve", "web", "--format", "env").stdout.split() == [
        *("export", f"AMI={image['ami_id']}", f"NCLUSTER_IMAGE={image['name']}"),
        *("export", "NCLUSTER_SSH_USERNAME=admin", "export", f"AMI_NAME={image['name']}"),
    ]
    with Proxy(cloud) as proxy:
        cloud.run("resolve", "web:latest", "--format", "regions", env=proxy.env)
    assert {call.service for call in proxy.calls} == {"ssm", "ec2"}


@pytest.mark.slow
def test_a_near_miss_lists_what_exists(cloud, baked):
    error = cloud.run("resolve", "web:stabel", code=1).stderr
    assert "Channels: latest" in error and baked[1]["version"] in error
    assert "Did you mean 'web'?" in cloud.run("resolve", "weeb", code=1).stderr


@pytest.mark.slow
def test_only_our_tested_images_count_and_versions_sort_by_number(cloud, series):
    series("sorted", [9, 10, 2])
    untested = series("sorted", [11], **{"bakery:state": "building"})[11]
    by_hand = cloud.client().register_image(Name="sorted-20260101.12")["ImageId"]
    assert [row["version"] for row in cloud.json("images", "sorted")] == ["20260101.2", "20260101.9", "20260101.10"]
    for spelling in (untested, by_hand, "sorted:20260101.11", "sorted-20260101.12"):
        cloud.run("resolve", spelling, code=1)


@pytest.mark.slow
def test_promote_rollback_twice_and_history(cloud, series):
    ids = series("steps", [1, 2, 3])
    for number in ids:
        cloud.run("promote", ids[number], "canary", "--reason", f"try {number}")
    assert pointer(cloud, "steps/canary") == ids[3]
    assert cloud.json("rollback", "steps", "canary")["ami_id"] == pointer(cloud, "steps/canary") == ids[2]
    cloud.run("rollback", "steps", "canary", "--reason", "still slow", env=TRACKED)
    assert pointer(cloud, "steps/canary") == ids[1]
    assert "no earlier image" in cloud.run("rollback", "steps", "canary", code=1).stderr
    history = cloud.json("history", "steps")
    assert [(row["action"], row["version"][-1]) for row in history] == [
        *(("promote", "1"), ("promote", "2"), ("promote", "3"), ("rollback", "2"), ("rollback", "1"))
    ]
    assert history[-1]["reason"] == cloud.last_wandb_run().config["reason"] == "still slow"
    assert OURS in history[0]["who"] and history[0]["when"]


@pytest.mark.slow
def test_stable_needs_a_gate_or_a_recorded_reason(cloud, baked):
    assert "has not passed a gate" in cloud.run("promote", "web", "stable", code=1).stderr
    cloud.run("promote", "web", "stable", "--force", code=2)
    cloud.run("build", "web", "--channel", "stable", code=2)
    cloud.run("promote", "web", "stable", "--force", "--reason", "outage", env=TRACKED)
    [row] = cloud.json("history", "web", "stable")
    assert row["forced"] is True
    assert row["reason"] == "outage"
    assert cloud.last_wandb_run().config["forced"] is True


def test_racing_promotions_lose_nothing(cloud, series):
    ids = series("race", range(1, 6))
    for promotion in [cloud.start("promote", id, "edge") for id in ids.values()]:
        cloud.finish(promotion)
    history = cloud.json("history", "race")
    assert sorted(row["ami_id"] for row in history) == sorted(ids.values())
    assert pointer(cloud, "race/edge") == history[-1]["ami_id"]


@pytest.mark.slow
def test_a_parameter_that_ssm_drops_in_silence_is_written_again(cloud, series):
    id = series("dropped", [1])[1]
    with Proxy(cloud) as proxy:
        proxy.fault = lambda call: (
            (200, '{"Version": 1}') if call.action == "PutParameter" and proxy.count(call.action) == 1 else None
        )
        cloud.run("promote", id, "edge", env=proxy.env)
    assert pointer(cloud, "dropped/edge") == id


@pytest.mark.slow
def test_diff_in_three_formats(cloud, baked):
    pair = [image["name"] for image in baked]
    changes = cloud.json("diff", *pair)
    [change] = changes["recipe"]
    assert change["name"] == "vars.note"
    assert {change["from"], change["to"]} == {"a|b", "<c>"}
    assert changes["system"] == changes["base"] == []
    assert "~ vars.note" in cloud.run("diff", *pair).stdout
    assert "a&#124;b" in cloud.run("diff", *pair, "--format", "markdown").stdout


def test_the_sbom_passes_the_schema(cloud, baked):
    text = cloud.run("sbom", "web").stdout
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert any(c.get("purl", "").startswith("pkg:deb/debian/openssh-server@") for c in json.loads(text)["components"])


@pytest.mark.slow
def test_a_publish_that_fails_in_its_second_region_finishes_when_run_again(cloud, series):
    ids = series("far", [1, 2], team="infra")
    cloud.run("promote", ids[1], "edge")
    command = ("publish", "far:edge", "--to-region", "us-west-2", "--to-region", "eu-west-1", "--share", FRIEND)
    bad_key = {"BAKERY_KMS_KEYS": f"eu-west-1=arn:aws:kms:us-east-1:{OURS}:key/elsewhere"}
    assert "eu-west-1: The copy failed" in cloud.run(*command, code=1, env=bad_key).stderr
    assert names(cloud, "far", "us-west-2") == ["far-20260101.1"]
    assert names(cloud, "far", "eu-west-1") == []

    result = cloud.json(*command)
    assert result["copied"] == ["eu-west-1"] and names(cloud, "far", "us-west-2") == ["far-20260101.1"]
    assert (
        json.loads(cloud.run("resolve", "far:edge", "--format", "regions", "--region", "eu-west-1").stdout)
        == result["regions"]
    )
    for region, id in result["regions"].items():
        [copy] = cloud.client(region=region).describe_images(ImageIds=[id])["Images"]
        assert {"Key": "team", "Value": "infra"} in copy["Tags"] and not copy["Public"]
        assert copy["BlockDeviceMappings"][0]["Ebs"]["Encrypted"] and pointer(cloud, "far/edge", region) == id
        theirs = cloud.json("resolve", "far", "--owner", OURS, "--region", region, env={"BAKERY_LOCAL_ACCOUNT": FRIEND})
        assert theirs["ami_id"] == id
        assert theirs["ssh_user"] == "admin"
    unshared = cloud.run("resolve", "far:20260101.2", "--owner", OURS, code=1, env={"BAKERY_LOCAL_ACCOUNT": FRIEND})
    assert "It shares: 20260101.1" in unshared.stderr

    cloud.run("publish", ids[2], "--to-region", "us-west-2")
    assert list(cloud.json("promote", ids[2], "edge")["lagging"]) == ["eu-west-1"]
    assert cloud.json("resolve", "far:edge", "--region", "us-west-2")["version"] == "20260101.2"
    assert cloud.json("rollback", "far", "edge")["lagging"] == {}
    assert pointer(cloud, "far/edge", "us-west-2") == result["regions"]["us-west-2"]


def test_an_image_cannot_be_made_public(cloud, baked):
    assert "no image public" in cloud.run("publish", "web", "--share", "all", code=2).stderr


def test_prune_spares_all_that_is_in_use_and_says_why(cloud, series):
    ec2, ids = cloud.client(), series("old", range(1, 13))
    series("old-base", [1])
    series("young", [1], **{"bakery:parent": "old:20260101.5"})
    for number in (1, 2, 3):
        cloud.run("promote", ids[number], "edge")
    cloud.run("pin", ids[4])
    cloud.run("publish", ids[6], "--share", "arn:aws:organizations::222222222222:organization/o-abcdefghij")
    ec2.create_launch_template(LaunchTemplateName="fleet", LaunchTemplateData={"ImageId": ids[7]})
    ec2.create_launch_template_version(LaunchTemplateName="fleet", LaunchTemplateData={"ImageId": ids[12]})
    cloud.client("autoscaling").create_launch_configuration(
        LaunchConfigurationName="asg", ImageId=ids[8], InstanceType="t3.micro"
    )
    copies = {n: cloud.json("publish", ids[n], "--to-region", "us-west-2")["regions"]["us-west-2"] for n in (9, 11)}
    west = cloud.client(region="us-west-2")
    west.create_launch_template(LaunchTemplateName="west", LaunchTemplateData={"ImageId": copies[9]})

    with cloud.instance({"ami_id": ids[10], "ssh_user": "admin"}) as ssh:
        ssh("true")
        ec2.stop_instances(InstanceIds=[ssh.id])
        until(lambda: cloud.instances(["stopped"]))
        why = {int(row["version"][9:]): " ".join(row["reasons"]) for row in cloud.json("prune", "old", "--keep", "1")}
        expected = {
            2: "rollback",
            3: "channel edge",
            4: "pinned",
            5: "parent of young",
            6: "shared",
            7: "fleet version 1",
        }
        expected |= {8: "configuration asg", 9: "in us-west-2", 10: "stopped instance", 12: "newest"}
        assert {n for n in why if why[n]} == set(expected) and all(expected[n] in why[n] for n in expected), why
        assert len(names(cloud, "old")) == 12

        blind = Proxy(
            cloud, lambda call: call.error("UnauthorizedOperation", 403) if call.region == "us-west-2" else None
        )
        with blind:
            assert (
                "nothing is removed" in cloud.run("prune", "old", "--keep", "1", "--yes", code=1, env=blind.env).stderr
            )
        assert (
            "nothing is removed"
            in cloud.run("prune", "old", "--keep", "1", "--yes", code=2, env={"BAKERY_BUCKET": "other"}).stderr
        )
        assert not any(row["action"] == "delete" for row in cloud.json("prune", "old", "--older-than", "1d", "--yes"))
        assert len(names(cloud, "old")) == 12
        cloud.run("prune", "old", "--keep", "1", "--yes", env=TRACKED)

    assert cloud.last_wandb_run().config["removed"] == ["20260101.11", "20260101.1"]
    assert len(names(cloud, "old")) == 10
    assert names(cloud, "old", "us-west-2") == ["old-20260101.9"]
    assert len(west.describe_snapshots()["Snapshots"]) == len(west.describe_images(Owners=["self"])["Images"])
    assert names(cloud, "old-base") == ["old-base-20260101.1"]
    cloud.run("unpin", ids[4])
    going = [
        row["version"] for row in cloud.json("prune", "old", "--keep", "1", "--include-shared") if not row["reasons"]
    ]
    assert going == ["20260101.10", "20260101.6", "20260101.4"]
    ec2.delete_launch_template(LaunchTemplateName="fleet")


@pytest.mark.slow
def test_images_and_prune_make_no_call_for_each_image_but_a_sharing_check(cloud, series):
    def calls(*command):
        with Proxy(cloud) as proxy:
            cloud.run(*command, env=proxy.env)
        checks = proxy.count("DescribeImageAttribute")
        return len(proxy.calls) - checks, checks

    series("crowd", range(3))
    listing, pruning = calls("images", "crowd"), calls("prune", "crowd", "--keep", "1")
    series("crowd", range(3, 23))
    assert calls("images", "crowd") == listing
    assert calls("prune", "crowd", "--keep", "20") == (pruning[0], 3)


@pytest.mark.slow
def test_a_promotion_cannot_take_an_image_that_a_prune_is_removing(cloud, series):
    ids, refusals = series("doomed", [1, 2]), []

    def promote_just_before(call):
        if call.action == "DeregisterImage":
            refusals.append(cloud.run("promote", ids[1], "edge", code=1).stderr)

    with Proxy(cloud, promote_just_before) as proxy:
        cloud.run("prune", "doomed", "--keep", "1", "--yes", env=proxy.env)
    assert "A prune is removing" in refusals[0]


@pytest.mark.slow
def test_deprecating_hides_instead_of_deleting(cloud, series):
    series("hidden", [1, 2])
    cloud.run("prune", "hidden", "--keep", "1", "--deprecate", "--yes")
    assert len(cloud.json("images", "hidden")) == 1
    assert len(cloud.json("images", "hidden", "--all")) == 2


@pytest.mark.slow
def test_pruning_frees_the_layers_and_keeps_the_manifest(cloud, baked):
    cloud.recipe("brief")
    image, layers = cloud.build("brief", "--set", "vars.a=1"), cloud.state / "local/layers"
    before = len(list(layers.iterdir()))
    cloud.run("prune", "brief", "--keep", "0", "--yes")
    assert len(list(layers.iterdir())) == before - 1
    shown = cloud.json("show", image["name"])
    assert shown["available"] is False
    assert shown["ami_id"] == image["ami_id"]


@pytest.mark.slow
def test_sweep_takes_what_killed_bakes_left_and_never_a_ready_image(cloud, series):
    stale = {"bakery:run": "night", "bakery:expires": "2026-01-01T00:00:00Z"}
    ready = series("swept", [1], **stale)[1]
    half = series("swept", [2], **stale, **{"bakery:state": "building"})[2]
    assert [row["id"] for row in cloud.json("sweep")] == [half]
    cloud.run("sweep", "--yes")

    cloud.recipe("killed")
    before, builds = set(cloud.leftovers()), []

    def kill_with_a_stopped_builder(call):
        if call.action == "CreateImage":
            builds[0].send_signal(signal.SIGKILL)
            builds[0].wait()

    with Proxy(cloud, kill_with_a_stopped_builder) as proxy:
        builds.append(cloud.start("build", "killed", env=proxy.env | {"BAKERY_RUN_ID": "night"}))
        cloud.finish(builds[0], code=-signal.SIGKILL)
        until(lambda: names(cloud, "killed"))
    assert cloud.json("sweep") == cloud.json("sweep", "--run", "nigh*") == []
    assert {row["kind"] for row in cloud.json("sweep", "--run", "night")} >= {
        "instance",
        "image",
        "key pair",
        "security group",
    }
    cloud.run("sweep", "--run", "night", "--yes")
    assert set(cloud.leftovers()) == before
    assert cloud.json("resolve", ready)["ami_id"] == ready
