"""What a swap refuses, and what it leaves when EC2 or the image fails part-way."""

import base64
import copy
from dataclasses import replace
from datetime import timedelta

import pytest

from bakery import aws
from bakery.aws import deadline, leftovers, root_volumes, tags
from bakery.cluster import directory, efs, reuse, wiring
from bakery.cluster.cluster import Cluster
from bakery.cluster.swap import SwapRefused, replacement, rules
from bakery.core import files, times
from bakery.core.errors import BadInput, BakeryError, NoCapacity
from bakery.registry import claims, usage
from bakery.registry.images import Image
from bakery.remote import NodeFailure, Outcome
from tests.scripted import Refused, ami, filter_of, refuse, reservations
from tests.unit.test_launch import DISK, IMAGE, IMAGE_FIELDS, account, ec2_types, spec_of
from tests.unit.test_reuse import launched

__all__ = ["account"]

CREATE = "CreateReplaceRootVolumeTask"


def image_with(gib=30, **fields):
    disk = DISK | {"Ebs": {"SnapshotId": "snap-2", "VolumeSize": gib}}
    fields = IMAGE_FIELDS | {"BlockDeviceMappings": [disk]} | fields
    return Image.of(ami("ami-2", "gpu-20260101.2", marks={tags.SSH_USER: "ubuntu"}, **fields), "us-east-1")


class Ec2:
    """Two nodes whose root volumes can be replaced. `endings` has the fate of each next task: a state or an error.

    It follows "Replace the root volume for an Amazon EC2 instance without stopping it" in the EC2 User Guide.
    """

    def __init__(self, account, **options):
        launched(account, **options)
        del account.answers["DescribeSubnets"]["Subnets"][1:]
        self.account = account
        self.nodes = copy.deepcopy(account.answers["DescribeInstances"]["Reservations"][0]["Instances"])
        self.volumes, self.tasks, self.endings = {}, [], []
        for node in self.nodes:
            self._attach(node, f"vol-own-{node['InstanceId']}")
        account.answers |= {
            "DescribeInstances": lambda **asked: reservations(*copy.deepcopy(self.nodes)),
            "DescribeVolumes": self._describe_volumes,
            "DescribeReplaceRootVolumeTasks": lambda **asked: {"ReplaceRootVolumeTasks": self.tasks},
            "CreateTags": lambda Resources, Tags: self._retag(Resources, tags.of({"Tags": Tags})),
            "DeleteTags": lambda Resources, Tags: self._retag(Resources, {tag["Key"]: None for tag in Tags}),
            CREATE: self._create_task,
        }

    def _attach(self, node, volume_id):
        node["BlockDeviceMappings"] = [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeId": volume_id}}]
        self.volumes[volume_id] = {"VolumeId": volume_id, "Size": 30, "State": "in-use"}

    def _describe_volumes(self, **asked):
        return {"Volumes": [raw for key, raw in self.volumes.items() if key in filter_of(asked, "volume-id")]}

    def _retag(self, ids, changes):
        for node in self.nodes:
            if node["InstanceId"] in ids:
                marks = tags.of(node) | changes
                node["Tags"] = tags.listed({key: value for key, value in marks.items() if value is not None})
        return {}

    def _create_task(self, InstanceId, DeleteReplacedRootVolume, ImageId=None, VolumeId=None, **rest):
        ending = self.endings.pop(0) if self.endings else "succeeded"
        if not ending.islower():
            raise Refused(ending)
        [node] = [node for node in self.nodes if node["InstanceId"] == InstanceId]
        if ending == "succeeded":
            self.volumes[root_volumes.id_of(node)]["State"] = "deleting" if DeleteReplacedRootVolume else "available"
            self._attach(node, VolumeId or f"vol-{len(self.tasks)}")
            node["ImageId"] = ImageId or node["ImageId"]
        task = {"ReplaceRootVolumeTaskId": f"task-{len(self.tasks)}", "InstanceId": InstanceId, "TaskState": ending}
        self.tasks.append(task)
        return {"ReplaceRootVolumeTask": task}

    def listed(self):
        return directory.of_instances(self.account.cloud, self.nodes)

    def cluster(self, fleet=None):
        """The cluster as a new command finds it."""
        files.write_atomic(self.listed().folder / directory.KEY, "key")
        return Cluster(self.account.cloud, self.listed(), fleet or Nodes())

    def has_its_own_volumes(self):
        return [root_volumes.id_of(node) for node in self.nodes] == ["vol-own-i-0", "vol-own-i-1"]


class Nodes:
    """A fleet that notes its scripts. One that holds `failing` fails on rank 1, and one that holds a key prints.

    Each login greets, as a user's ~/.bashrc may.
    """

    def __init__(self, failing="\0", printing=None):
        self.scripts, self.failing, self.printing = [], failing, {"hostname": "node"} | (printing or {})

    def run(self, scripts, **how):
        self.scripts += scripts.items()
        return [self._outcome(node, script) for node, script in scripts.items()]

    def _outcome(self, node, script):
        stdout = "Welcome\n"
        if script.startswith("echo "):
            stdout += script.splitlines()[0].removeprefix("echo ") + "\n"
        stdout += "".join(text for words, text in self.printing.items() if words in script)
        return Outcome(node, 1 if node.rank == 1 and self.failing in script else 0, stdout)

    def ranks_that_ran(self, words):
        return [node.rank for node, script in self.scripts if words in script]

    def close(self):
        pass


@pytest.fixture
def ec2(account):
    return Ec2(account)


def refusal(ec2, image, words, **how):
    before = copy.deepcopy(ec2.nodes)
    cluster = ec2.cluster()
    with pytest.raises(SwapRefused, match=words) as raised:
        cluster.swap(image, **how)
    assert ec2.nodes == before and cluster.found == ec2.listed()
    return raised.value


def test_the_nodes_get_the_image_its_user_and_the_limit(ec2):
    cluster = ec2.cluster()
    cluster.swap(image_with(gib=50))
    found = cluster.found
    assert (found.state, found.image, found.ami_id) == ("running", "gpu-20260101.2", "ami-2")
    assert found.options["disk_gib"] == "50"
    assert {node.host.user for node, _ in cluster.fleet.scripts} == {"ubuntu"}
    assert cluster.fleet.ranks_that_ran(f"echo {found.require_limit().timestamp():.0f} ") == [0, 1]
    assert [asked["DeleteReplacedRootVolume"] for asked in ec2.account.asked(CREATE)] == [True, True]


@pytest.mark.parametrize(
    ("on_nodes", "on_image", "words"),
    [
        ({"VirtualizationType": "hvm"}, {"VirtualizationType": "paravirtual"}, "virtualization type"),
        ({"UsageOperation": "RunInstances"}, {"UsageOperation": "RunInstances:0010"}, "billing code"),
        ({"ProductCodes": [{"ProductCodeId": "a"}]}, {}, "product codes"),
        ({"EnaSupport": True}, {"EnaSupport": False}, "ENA"),
        ({"SriovNetSupport": "simple"}, {}, "sriov-net"),
        ({"TpmSupport": "v2.0"}, {}, "NitroTPM"),
        ({"InstanceType": "c5n.metal"}, {}, "bare metal"),
        ({"InstanceType": "t2.micro"}, {"BootMode": "uefi"}, "boot mode uefi"),
    ],
)
def test_ec2s_rules_for_an_image_are_known(on_nodes, on_image, words):
    node = {"InstanceType": "c5n.9xlarge"} | on_nodes
    with pytest.raises(BadInput, match=words):
        rules.require_fit(image_with(**on_image), node, ec2_types()[node["InstanceType"]])


@pytest.mark.parametrize(("image", "words"), [({"gib": 29}, "the nodes have 30"), ({"Architecture": "arm64"}, "arm64")])
def test_an_image_that_ec2_would_refuse_is_bad_input(ec2, image, words):
    ec2.nodes[0]["Architecture"] = "x86_64"
    assert refusal(ec2, image_with(**image), words).exit_code == 2
    assert ec2.account.asked(CREATE) == []


def test_a_larger_disk_is_refused_to_a_caller_who_would_swap_back(ec2):
    refusal(ec2, image_with(gib=31), "would not swap them back", reversible=True)


def test_a_stopped_cluster_is_refused(ec2):
    ec2.nodes[1]["State"] = {"Name": "stopped"}
    refusal(ec2, image_with(), "rank 1 .* is stopped")


def test_an_adopted_cluster_is_refused(ec2):
    with pytest.raises(SwapRefused, match="is adopted"):
        Cluster(None, replace(ec2.listed(), lease=None)).swap("gpu")


def test_an_image_that_does_not_exist_is_refused(ec2):
    refusal(ec2, "nothing", "no image of nothing")


def test_an_image_that_a_prune_is_removing_is_refused(ec2, monkeypatch):
    monkeypatch.setattr(claims, "_is_marked_in_ledger", lambda record, image: True)
    refusal(ec2, image_with(), "A prune is removing")


@pytest.mark.parametrize("call", [CREATE, "DescribeReplaceRootVolumeTasks", "DescribeVolumes"])
def test_a_denial_is_a_refusal(ec2, call):
    ec2.account.answers[call] = refuse("UnauthorizedOperation")
    refusal(ec2, image_with(), f"AWS refused {call}")


def test_tasks_that_all_fail_and_leave_the_disks_are_a_refusal(ec2):
    ec2.endings = ["failed", "failed"]
    refusal(ec2, image_with(), "could not replace")


def test_a_node_of_the_first_release_is_not_swapped_onto_a_limit_that_has_passed(ec2):
    old = deadline.user_data(times.iso(times.now() - timedelta(minutes=1)))
    ec2.account.answers["DescribeInstanceAttribute"] = {"UserData": {"Value": base64.b64encode(old.encode())}}
    refusal(ec2, image_with(), "would end at an earlier time limit")


@pytest.mark.parametrize("second", ["failed", "failed-detached", "RequestLimitExceeded"])
def test_a_swap_of_some_nodes_shows_runs_no_job_and_is_mended_by_another(ec2, second):
    ec2.endings = ["succeeded", second]
    cluster = ec2.cluster()
    with pytest.raises(NoCapacity, match="half-swapped"):
        cluster.swap(image_with())
    for seen in (cluster, ec2.cluster()):
        assert (seen.found.state, seen.found.image, seen.found.ami_id) == ("half-swapped", None, None)
        with pytest.raises(BakeryError, match="cluster swap train"):
            seen.select()
    with pytest.raises(BakeryError, match="half-swapped"):
        reuse.refuse_if_different(cluster.cloud, ec2.listed(), spec_of(), IMAGE)
    ec2.cluster().swap(image_with())
    assert (ec2.listed().state, ec2.listed().ami_id) == ("running", "ami-2")


def test_a_node_that_is_back_hears_of_the_limit_while_another_task_goes_on(ec2, monkeypatch):
    ec2.endings = ["succeeded", "in-progress"]
    cluster = ec2.cluster()
    monkeypatch.setattr(aws.Cloud, "timing", replace(cluster.cloud.timing, longest_replacement=1))
    with pytest.raises(NoCapacity, match="Gave up"):
        cluster.swap(image_with())
    assert cluster.fleet.ranks_that_ran("bakery-deadline-i-") == [0]


def test_a_swap_that_is_cut_short_has_dropped_the_host_key_of_each_node_that_got_a_task(ec2, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(replacement, "_await_tasks", interrupt)
    ec2.endings = ["in-progress", "RequestExpired"]
    cluster = ec2.cluster()
    known_hosts = cluster.nodes[0].host.known_hosts
    known_hosts.write_text("i-0 ssh-ed25519 first\ni-1 ssh-ed25519 second\n")
    with pytest.raises(KeyboardInterrupt):
        cluster.swap(image_with())
    assert known_hosts.read_text() == "i-1 ssh-ed25519 second\n"


def test_an_image_that_does_not_come_up_names_the_node(ec2):
    with pytest.raises(NodeFailure, match="first boot") as raised:
        ec2.cluster(Nodes(failing="cloud-init/result.json")).swap(image_with())
    assert raised.value.ranks == (1,)
    assert ec2.listed().state == "half-swapped"


def test_a_node_that_aws_takes_is_not_the_images_fault(ec2, monkeypatch):
    def reclaimed(fleet, cluster):
        ec2.nodes[1]["State"] = {"Name": "shutting-down"}
        raise BakeryError("rank 1 lost its connection")

    monkeypatch.setattr(wiring, "wire", reclaimed)
    with pytest.raises(NoCapacity, match="lost a node"):
        ec2.cluster().swap(image_with())


def test_no_swap_is_offered_to_mend_a_node_that_ended_during_its_task(ec2, monkeypatch):
    cluster = ec2.cluster()
    monkeypatch.setattr(cluster.fleet, "close", lambda: ec2.nodes[1].update(State={"Name": "terminated"}))
    with pytest.raises(NoCapacity, match="lost a node") as raised:
        cluster.swap(image_with())
    assert "cluster swap" not in raised.value.remedy


@pytest.mark.parametrize(("await_gpus", "probed"), [(True, [0, 1]), (False, [])])
def test_the_wait_for_the_gpus_can_be_left_out(account, await_gpus, probed):
    cluster = Ec2(account, instance_type="g5.xlarge").cluster()
    cluster.swap(image_with(), await_gpus=await_gpus)
    assert cluster.fleet.ranks_that_ran("nvidia-smi") == probed


def test_efs_warming_and_the_set_up_script_are_repeated(account, monkeypatch):
    monkeypatch.setattr(efs, "ensure", lambda cloud, name: "fs-1")
    monkeypatch.setattr(efs, "mount_address", lambda cloud, file_system, subnet: "10.0.0.9")
    cluster = Ec2(account, efs="data", warm=True, setup="pip install mine").cluster()
    wiring.run_setup(Nodes(), cluster.found, "pip install mine")
    cluster.swap(image_with())
    for words in ("10.0.0.9", "pip install mine", "findmnt"):
        assert cluster.fleet.ranks_that_ran(words) == [0, 1], words


def test_a_cluster_of_the_first_release_is_asked_for_its_efs_and_set_up_script(ec2):
    ec2._retag(["i-0", "i-1"], {f"{tags.OPTION}efs": None, f"{tags.OPTION}setup": None})
    cluster = ec2.cluster(Nodes(printing={"|p' /etc/fstab": "10.0.0.9\n", "cat ~/.bakery/train/setup": "make mine"}))
    cluster.swap(image_with())
    assert cluster.fleet.ranks_that_ran("10.0.0.9") == cluster.fleet.ranks_that_ran("make mine") == [0, 1]
    assert cluster.fleet.ranks_that_ran("Welcome") == []


def test_after_a_set_up_script_that_fails_up_can_give_another(account):
    cluster = Ec2(account, setup="make mine").cluster(Nodes(failing="make mine"))
    wiring.run_setup(Nodes(), cluster.found, "make mine")
    with pytest.raises(NodeFailure, match="set-up script"):
        cluster.swap(image_with())
    assert (cluster.found.state, cluster.found.options["setup"]) == ("running", "")


def in_use(ec2):
    return {ami_id for ami_id, _ in usage._instances(ec2.account.cloud)}


def test_the_image_is_in_use_before_any_node_has_it(ec2):
    replacement.mark_under_way(ec2.account.cloud, ec2.listed(), "ami-2")
    assert in_use(ec2) == {"ami-1", "ami-2"}


def test_a_loan_without_a_swap_calls_nothing(ec2):
    ec2.account.calls.clear()
    with ec2.cluster().borrowed():
        pass
    assert ec2.account.calls == []


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ValueError])
def test_a_loan_keeps_only_the_first_volumes_and_puts_them_back_however_it_ends(ec2, ending):
    cluster = ec2.cluster()
    with pytest.raises(ending), cluster.borrowed():
        cluster.swap(image_with())
        cluster.swap(image_with())
        assert in_use(ec2) == {"ami-1", "ami-2"}
        raise ending
    assert ec2.has_its_own_volumes()
    assert [key for key, raw in ec2.volumes.items() if raw["State"] != "deleting"] == ["vol-own-i-0", "vol-own-i-1"]
    # EC2 still shows the last AMI.
    assert (cluster.found.state, cluster.found.image, cluster.found.ami_id) == ("running", IMAGE.name, "ami-1")
    assert cluster.nodes[0].host.user == "admin"
    assert in_use(ec2) == {"ami-1"}


def test_a_loan_keeps_the_volume_of_a_node_whose_first_task_failed(ec2):
    ec2.endings = ["succeeded", "failed"]
    cluster = ec2.cluster()
    with cluster.borrowed():
        with pytest.raises(NoCapacity):
            cluster.swap(image_with())
        cluster.swap(image_with())
        assert ec2.volumes["vol-own-i-1"]["State"] == "available"
    assert ec2.has_its_own_volumes()


def test_a_loan_is_refused_while_a_detached_job_runs(ec2):
    cluster = ec2.cluster(Nodes(printing={".bakery-jobs": "20260101-000000-abcd\n"}))
    with pytest.raises(SwapRefused, match="the job 20260101-000000-abcd runs"), cluster.borrowed():
        cluster.swap(image_with())
    assert ec2.account.asked(CREATE) == []


def test_a_loan_is_refused_to_a_boto3_that_could_not_end_it(ec2, monkeypatch):
    request = ec2.account.cloud.ec2.meta.service_model.operation_model(CREATE).input_shape
    monkeypatch.delitem(request.members, "VolumeId")
    cluster = ec2.cluster()
    with pytest.raises(SwapRefused, match="upgrade boto3"), cluster.borrowed():
        cluster.swap(image_with())


def killed_loan(ec2, monkeypatch):
    cluster = ec2.cluster()
    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "_end_loan", lambda self: None)
        with cluster.borrowed():
            cluster.swap(image_with())


def test_after_a_loan_that_was_killed_only_the_original_image_takes_the_volumes_back(ec2, monkeypatch):
    killed_loan(ec2, monkeypatch)
    cluster = ec2.cluster()
    with pytest.raises(SwapRefused, match=f"cluster swap train --image {IMAGE.name}"), cluster.borrowed():
        cluster.swap(image_with())
    cluster.swap(image_with())
    assert cluster.found.kept_image == IMAGE.name
    cluster.swap(IMAGE)
    assert ec2.has_its_own_volumes() and cluster.found.kept_image is None


def test_mending_a_loan_that_was_killed_with_its_volumes_back_keeps_them(ec2, monkeypatch):
    killed_loan(ec2, monkeypatch)
    with pytest.raises(NodeFailure):
        ec2.cluster(Nodes(failing="cloud-init/result.json")).swap(IMAGE)
    ec2.cluster().swap(IMAGE)
    assert ec2.has_its_own_volumes() and ec2.listed().state == "running"


def test_a_loan_that_cannot_be_ended_says_how_to_get_the_volumes_back(ec2):
    cluster = ec2.cluster()
    with pytest.raises(BakeryError, match=f"not have its own disks(?s:.*)--image {IMAGE.name}"), cluster.borrowed():
        cluster.swap(image_with())
        ec2.endings = ["RequestExpired"]


def test_a_policy_that_hides_volumes_stops_no_clean_up(account):
    account.answers["DescribeVolumes"] = refuse("UnauthorizedOperation")
    account.answers["DescribeKeyPairs"] = {"KeyPairs": [{"KeyName": "key"}]}
    assert [item.id for item in leftovers.find(account.cloud, {f"tag:{tags.LEASE}": "abc"})] == ["key"]
