"""`cluster health` on real local nodes."""

import shlex
from contextlib import contextmanager

import pytest

from tests.standins import sick_node


@pytest.fixture(scope="module")
def trio(lab):
    """Runs a command on one of three nodes of a GPU type."""
    lab.run("cluster", "up", "trio", "--image", "mpi", "--nodes", "3", "--instance-type", "p4d.24xlarge")
    yield lambda rank, command: lab.run("cluster", "exec", "trio", "--on", rank, "--", command)
    lab.run("cluster", "down", "trio", "--yes")


@contextmanager
def changed(trio, rank, change, undo):
    trio(rank, change)
    try:
        yield
    finally:
        trio(rank, undo)


def throttled(trio, rank):
    cap = "sudo tc qdisc add dev eth0 root tbf rate 100mbit burst 400k latency 400ms"
    return changed(trio, rank, cap, "sudo tc qdisc del dev eth0 root")


def with_program(trio, rank, name, text):
    place = f"/usr/local/bin/{name}"
    return changed(trio, rank, f"printf %s {shlex.quote(text)} | sudo install /dev/stdin {place}", f"sudo rm {place}")


def test_a_throttled_node_and_one_with_a_fatal_xid_are_named_and_the_third_is_healthy(lab, trio):
    with throttled(trio, 1), with_program(trio, 2, "dmesg", sick_node.printing(sick_node.xid(79))):
        sound, slow, fallen = lab.json("cluster", "health", "trio", code=1)["nodes"]
    assert (sound["rank"], sound["healthy"], sound["findings"]) == (0, True, [])
    assert "GPUs were not checked, since the local cloud has none." in sound["warnings"]
    assert not slow["healthy"] and slow["findings"][0].startswith("It is slow: it sends")
    assert fallen["findings"] == ["The GPU at 0000:53:00 has logged Xid 79: it has fallen off the bus."]


@pytest.mark.slow
def test_a_plain_local_cluster_is_healthy_and_says_what_was_not_checked(lab, trio):
    printed = lab.run("cluster", "health", "trio").stdout
    assert printed.count(": healthy\n") == 3
    assert "Note on each node: EFA was not checked" in printed
    done = lab.python("import bakery; print([node.healthy for node in bakery.Cluster.get('trio').health()])")
    assert done.stdout == "[True, True, True]\n", done.stderr


@pytest.mark.slow
def test_iperf3_finds_the_slow_node_where_one_lacks_python(lab, trio):
    hide, show = "sudo mv /usr/bin/python3 /usr/bin/python3~", "sudo mv /usr/bin/python3~ /usr/bin/python3"
    with throttled(trio, 0), changed(trio, 2, hide, show):
        nodes = lab.json("cluster", "health", "trio", code=1)["nodes"]
    assert [node["healthy"] for node in nodes] == [False, True, True]


@pytest.mark.slow
def test_of_two_adopted_hosts_the_one_that_sends_slowly_and_lacks_a_gpu_is_named(lab, trio):
    first, second, _ = lab.json("cluster", "ls")[0]["nodes"]
    [key] = lab.state.glob("leases/*/login.key")
    hosts = lab.write("hosts", f"{first['address']}\n{second['address']}\n")
    private = lab.write("private", f"{first['private_address']}\n{second['private_address']}\n")
    login = "--user", "admin", "--key", key, "--port", lab.variables()["BAKERY_SSH_PORT"]
    lab.run("cluster", "adopt", "theirs", "--hosts", hosts, "--private", private, *login)
    with (
        throttled(trio, 1),
        with_program(trio, 0, "nvidia-smi", sick_node.nvidia_smi(8)),
        with_program(trio, 1, "nvidia-smi", sick_node.nvidia_smi(7)),
    ):
        sound, sick = lab.json("cluster", "health", "theirs", code=1)["nodes"]
    lab.run("cluster", "down", "theirs", "--yes")
    assert sound["healthy"] and "Xid errors were not checked" in " ".join(sound["warnings"])
    count, speed = sick["findings"]
    assert count == "nvidia-smi shows 7 GPUs, and its peers have 8." and "the other direction's median" in speed
