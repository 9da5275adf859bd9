"""Choosing a cluster's nodes, and describing it for other tools."""

import json
import shlex
import subprocess
from dataclasses import replace

import pytest

from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BadInput, BakeryError
from bakery.remote.node import Node
from bakery.remote.ssh import Host


@pytest.fixture
def cluster(tmp_path):
    """Three workers with two GPUs each, and a parameter server."""
    folder = tmp_path / "my home"
    folder.mkdir()
    nodes = []
    for rank, (group, gpus) in enumerate([("worker", 2), ("worker", 2), ("worker", 2), ("p-s", 0)]):
        host = Host(f"192.0.2.{rank}", 2222, "admin", folder / "key", known_hosts=folder / "known", alias=f"i-{rank}")
        nodes.append(Node(rank, group, f"i-{rank}", f"10.0.0.{rank}", host, gpus=gpus))
    return Cluster(None, ClusterState("lab", "ada", tuple(nodes), folder, times.iso(), size=4))


@pytest.mark.parametrize(
    ("on", "ranks"),
    [
        (None, [0, 1, 2, 3]),
        (0, [0]),
        ("2", [2]),
        ("1-2", [1, 2]),
        ("2-99", [2, 3]),
        ("worker", [0, 1, 2]),
        ("p-s, 0,0-1", [0, 1, 3]),
    ],
)
def test_nodes_are_chosen_by_rank_range_and_group(cluster, on, ranks):
    assert [node.rank for node in cluster.select(on)] == ranks


@pytest.mark.parametrize("on", ["4", "-1", "2-1", "workers", "", "0,"])
def test_a_choice_that_names_no_node_is_refused(cluster, on):
    with pytest.raises(BadInput, match="ranks up to 3, in worker, p-s"):
        cluster.select(on)


def test_after_a_loss_the_other_nodes_must_be_chosen_by_name(cluster):
    cluster.found = replace(cluster.found, nodes=cluster.nodes[:3])
    assert len(cluster.select("worker")) == 3
    with pytest.raises(BakeryError, match="lab has lost rank 3"):
        cluster.select()


def test_a_cluster_from_another_machine_says_that_its_key_is_missing(cluster):
    cluster.found = replace(cluster.found, lease="abc")
    with pytest.raises(BakeryError, match="The key of lab is not in"):
        cluster.select()


def test_the_host_file_names_the_head_and_gives_a_slot_for_each_gpu(cluster):
    (cluster.found.folder / "head-name").write_text("head")
    assert cluster.config("mpi") == "head slots=2\n10.0.0.1 slots=2\n10.0.0.2 slots=2\n10.0.0.3 slots=1"


def test_ssh_reads_the_ssh_format(cluster, tmp_path):
    (tmp_path / "config").write_text(cluster.config("ssh"))
    settings = subprocess.check_output(["ssh", "-G", "-T", "-F", tmp_path / "config", "lab-1"], text=True).splitlines()
    assert {"hostname 192.0.2.1", "port 2222", "user admin", f"identityfile {tmp_path}/my home/key"} <= set(settings)


def test_the_inventory_has_a_section_for_each_group(cluster):
    first_words = [line.split()[0] for line in cluster.config("ansible").splitlines()]
    assert first_words == ["[worker]", "lab-0", "lab-1", "lab-2", "[p-s]", "lab-3"]


def test_the_inventory_keeps_each_argument_of_ssh_whole(cluster):
    _, *assignments = shlex.split(cluster.config("ansible").splitlines()[1])
    variables = dict(assignment.split("=", 1) for assignment in assignments)
    assert shlex.split(variables["ansible_ssh_common_args"]) == cluster.nodes[0].host.flags()


def test_deeppool_gets_a_port_for_each_gpu(cluster):
    server = json.loads(cluster.config("deeppool"))["serverList"][1]
    assert server["addr"] == "10.0.0.1"
    assert server["deviceList"] == [{"port": 11140, "device": 0}, {"port": 11141, "device": 1}]


def test_tensorflow_counts_a_task_within_its_group(cluster):
    workers = ["10.0.0.0:2223", "10.0.0.1:2223", "10.0.0.2:2223"]
    expected = {"cluster": {"worker": workers, "p-s": ["10.0.0.3:2223"]}, "task": {"type": "p-s", "index": 0}}
    assert json.loads(cluster.config("tf", rank=3)) == expected


def test_a_format_can_go_by_the_name_of_its_file(cluster):
    assert cluster.config("TF-Config") == cluster.config("tf")


def test_an_unknown_format_gets_a_suggestion(cluster):
    with pytest.raises(BadInput, match="Did you mean 'ansible'"):
        cluster.config("ansibel")
