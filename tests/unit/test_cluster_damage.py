"""What is stored of one cluster may be damaged. That is said clearly, and stops no command on the others."""

import json

import pytest

from bakery import api
from bakery.aws import lease, tags
from bakery.cluster import adoption, directory
from bakery.core import times
from tests.in_process import run, run_json
from tests.unit.ssh_server import server
from tests.unit.test_launch import account
from tests.unit.test_namesakes import launches
from tests.unit.test_reuse import launched

__all__ = ["account", "launches", "server"]

NOT_DOCUMENTS = [b"", b'{"schema": 1, "us', b"[]", b"null", b"\xff\x00\xfe", b'{"schema": 1}', b'{"schema": 2}']
WRONG_VALUES = [{"hosts": []}, {"hosts": ["a"]}, {"hosts": 3}, {"port": 1 << 20}, {"key": 7}, {"created": "today"}]


@pytest.fixture(autouse=True)
def connected(account, monkeypatch):
    monkeypatch.setattr(api, "connect", lambda settings: account.cloud)


def adopted(account, server, name):
    """Remember the test's SSH server as a cluster of one host. Gives the file that holds it."""
    host = server.node().host
    described = adoption.describe_hosts(
        account.cloud.settings, name, [host.address], [], host.user, host.key, host.port, gpus=0
    )
    adoption.remember(*described)
    return described[0].folder / "cluster.json"


@pytest.mark.parametrize("damage", NOT_DOCUMENTS + WRONG_VALUES, ids=str)
def test_a_damaged_adopted_cluster_is_named_and_stops_no_other(account, server, caplog, damage):
    adopted(account, server, "good")
    path = adopted(account, server, "bad")
    if isinstance(damage, dict):
        damage = json.dumps(json.loads(path.read_text()) | damage).encode()
    path.write_bytes(damage)
    launched(account)

    assert [row["name"] for row in run_json("cluster", "ls")] == ["train", "good"]
    assert f"The cluster bad is left out. {path}" in caplog.text
    assert run("cluster", "config", "train").stdout == "10.0.0.1 slots=1\n" * 2
    for command in ("config", "down"):
        assert f"delete {path.parent} and adopt the hosts again" in run("cluster", command, "bad", code=1).stderr
    assert run_json("cluster", "down", "good", "--yes")["state"] == "gone"
    assert path.read_bytes() == damage


def test_a_key_that_a_later_release_adds_to_an_adopted_cluster_is_no_damage(account, server):
    path = adopted(account, server, "lab")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"rack": 7}))
    assert [row["name"] for row in run_json("cluster", "ls")] == ["lab"]


@pytest.mark.parametrize("key", [b"ssh-ed25519 AAAAC3Nz", b"\xff\xfe"])
def test_a_damaged_host_key_is_named(account, server, key):
    known_hosts = adopted(account, server, "lab").with_name("known_hosts")
    known_hosts.write_bytes(b"127.0.0.1 " + key)
    assert f"{known_hosts} is damaged" in run("cluster", "exec", "lab", "--", "true", code=1).stderr


@pytest.mark.parametrize("command", ["sweep --run ours --yes", "cluster down train --yes"])
@pytest.mark.parametrize("damage", [*NOT_DOCUMENTS, {"kind": "kettle"}, {"at": 7}], ids=str)
def test_a_damaged_note_stops_no_clean_up(account, launches, caplog, command, damage):
    held = launches.add("killed", "running")
    held.hold("instance", "i-killed")
    [path] = held.folder.glob("made/*")
    if isinstance(damage, dict):
        damage = json.dumps(json.loads(path.read_text()) | damage).encode()
    path.write_bytes(damage)
    run(*command.split())
    assert launches.removed() == ["i-killed", "sg-killed"]
    assert f"The note {path} cannot be read" in caplog.text


def test_a_damaged_list_of_ready_nodes_is_passed_over(account):
    cluster = launched(account)
    directory.note_ready(cluster)
    [path] = lease.folder(account.cloud.settings, cluster.lease).iterdir()
    path.write_bytes(b"\xff\x00")
    assert run("cluster", "config", "train").stdout == "10.0.0.1 slots=1\n" * 2


@pytest.mark.parametrize(
    ("key", "value"), [(tags.SIZE, "two"), (tags.EXPIRES, "never"), (tags.TTL, ""), (tags.LEASE, None)]
)
def test_a_node_with_a_damaged_tag_is_named_and_hides_no_other_cluster(account, caplog, key, value):
    launched(account)
    nodes = account.answers["DescribeInstances"]["Reservations"][0]["Instances"]
    marks = tags.of(nodes[0]) | {tags.CLUSTER: "bad", tags.EXPIRES: times.iso(), key: value}
    marks = {name: text for name, text in marks.items() if text is not None}
    nodes.append(nodes[0] | {"InstanceId": "i-bad", "Tags": tags.listed(marks)})
    assert [row["name"] for row in run_json("cluster", "ls")] == ["train"]
    assert f"i-bad of the cluster bad is left out: its tag {key} is missing or damaged" in caplog.text
