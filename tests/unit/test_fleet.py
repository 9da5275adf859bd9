"""Scripts on several nodes at once, and files to and from them, against an SSH server in this process."""

import gc
import os
import sys
import threading
from dataclasses import replace

import pytest

from bakery.aws import keys
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BadInput, BakeryError
from bakery.remote import fleet as fleet_module
from bakery.remote import transfer
from bakery.remote.fleet import Fleet
from tests.unit.ssh_server import fleet, server

__all__ = ["fleet", "server"]

FOR_EVER = "echo ready; sleep infinity & wait"
# A ProxyCommand that leads to a port of the loopback.
RELAY = """
import os, select, socket, sys
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
targets = {0: peer.fileno(), peer.fileno(): 1}
while True:
    source = select.select(list(targets), [], [])[0][0]
    chunk = os.read(source, 65536)
    if not chunk:
        break
    os.write(targets[source], chunk)
"""


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr(fleet_module, "_GRACE_AFTER_A_LOSS", 0)


def test_each_node_gives_its_own_exit_code(fleet, server):
    outcomes = fleet.run({server.node(0): "true", server.node(1): "exit 7"})
    assert [outcome.exit_code for outcome in outcomes] == [0, 7]


def test_output_is_kept_by_stream(fleet, server):
    [outcome] = fleet.run({server.node(): "echo données; echo wrong >&2"})
    assert outcome.stdout == "données\n"
    assert outcome.stderr == "wrong\n"


def test_lines_are_passed_on_with_their_node_and_stream(fleet, server):
    lines = set()
    fleet.run(
        {server.node(3): "echo a; echo b >&2"}, lambda node, line, is_error: lines.add((node.rank, line, is_error))
    )
    assert lines == {(3, "a", False), (3, "b", True)}


def test_a_script_is_in_no_process_listing(fleet, server):
    [outcome] = fleet.run({server.node(): "token=hunter2; cat /proc/$$/cmdline /proc/$PPID/cmdline"})
    assert "bash" in outcome.stdout
    assert "hunter2" not in outcome.stdout


def test_one_connection_serves_many_scripts(fleet, server):
    for _ in range(3):
        fleet.run({server.node(): "true"})
    assert len(server.connections) == 1


def test_a_script_that_outlasts_its_timeout_is_stopped_and_not_lost(fleet, server):
    [outcome] = fleet.run({server.node(): FOR_EVER}, timeout=0.01)
    assert outcome.problem == "was stopped after 0.01 s"
    assert not outcome.lost


def test_a_failure_stops_the_scripts_that_work_together_with_it(fleet, server, no_grace):
    waiting, _ = fleet.run({server.node(0): FOR_EVER, server.node(1): "false"}, together=True)
    assert str(waiting) == "rank 0 (i-0) was stopped because rank 1 failed"


def test_a_node_that_hangs_up_is_lost_and_stops_the_others(fleet, server, no_grace):
    nodes = [server.node(0), server.node(1)]
    waiting, gone = fleet.run(dict.fromkeys(nodes, FOR_EVER), on_line=lambda *_: server.hang_up_on(nodes[1]))
    assert gone.lost
    assert waiting.problem == "was stopped because rank 1 was lost"
    assert not waiting.lost


def test_a_lost_connection_is_made_again(fleet, server):
    node = server.node()
    fleet.run({node: FOR_EVER}, on_line=lambda *_: server.hang_up_on(node))
    assert fleet.run({node: "true"})[0].ok


def test_a_stopped_node_cannot_be_reached(fleet, server):
    [outcome] = fleet.run({replace(server.node(), host=None, state="stopped"): "true"})
    assert outcome.problem == "cannot be reached: it is stopped, and has no address"
    assert outcome.lost


def test_a_changed_host_key_is_refused(fleet, server):
    node = server.node()
    node.host.known_hosts.write_text(f"{node.host.alias} {keys.generate().public}\n")
    assert "has changed since first contact" in fleet.run({node: "true"})[0].problem


def test_a_held_script_runs_for_the_block_and_then_cleans_up(fleet, server):
    node = server.node()
    script = f"touch held; trap 'rm held' EXIT; trap exit TERM; {FOR_EVER}"
    with fleet.holding({node: script}, "Holding"):
        assert (server.home(node) / "held").exists()
    assert not (server.home(node) / "held").exists()


def test_a_held_script_that_fails_before_it_is_ready_is_an_error(fleet, server):
    with pytest.raises(BakeryError, match=r"Holding failed: rank 0 .* exited 3"):
        fleet.holding({server.node(): "exit 3"}, "Holding").__enter__()


def fleet_threads():
    return {thread for thread in threading.enumerate() if thread.name == "bakery-ssh"}


def use(fleet, node):
    """Gives the thread that the fleet starts for it."""
    others = fleet_threads()
    fleet.run({node: "true"})
    [thread] = fleet_threads() - others
    return thread


def test_an_unused_fleet_has_no_thread():
    others = fleet_threads()
    unused = Fleet()
    assert fleet_threads() <= others
    unused.close()


def test_closing_ends_the_thread(fleet, server):
    thread = use(fleet, server.node())
    fleet.close()
    assert not thread.is_alive()


def test_closing_frees_the_descriptors(fleet, server):
    gc.collect()
    before = set(os.listdir("/proc/self/fd"))
    use(fleet, server.node())
    fleet.close()
    server.await_hang_ups()
    assert set(os.listdir("/proc/self/fd")) <= before


def test_closing_ends_a_proxy_command_quietly(fleet, server, caplog):
    relay = (sys.executable, "-c", RELAY, str(server.listener.get_port()))
    others = set(threading.enumerate())
    use(fleet, server.node(proxy=relay))
    fleet.close()
    server.await_hang_ups()
    for thread in set(threading.enumerate()) - others:
        thread.join()
    assert caplog.text == ""


def test_a_closed_fleet_opens_again(fleet, server):
    use(fleet, server.node())
    fleet.close()
    assert fleet.run({server.node(): "true"})[0].ok


@pytest.mark.parametrize("login", [{}, {"key": "/dev/null"}], ids=["logged in", "refused"])
def test_a_dropped_fleet_ends_its_thread(server, login):
    thread = use(Fleet(), server.node(**login))
    gc.collect()
    thread.join(60)
    assert not thread.is_alive()


def test_the_end_of_a_clusters_block_ends_its_thread(server, tmp_path):
    state = ClusterState("lab", "ada", (server.node(),), tmp_path / "lab", times.iso(), size=1)
    with Cluster(None, state) as cluster:
        thread = use(cluster.fleet, server.node())
    assert not thread.is_alive()


def test_a_pull_keeps_each_nodes_files_apart(fleet, server, tmp_path):
    nodes = [server.node(0), server.node(1)]
    fleet.run({node: f"mkdir -p out/a; echo {node.rank} >'out/a/my log'" for node in nodes})
    transfer.pull(fleet, nodes, "~/out/*/my*", tmp_path / "here")
    assert (tmp_path / "here/rank-0/a/my log").read_text() == "0\n"
    assert (tmp_path / "here/rank-1/a/my log").read_text() == "1\n"


def test_a_pull_that_matches_nothing_is_an_error(fleet, server, tmp_path):
    with pytest.raises(BakeryError, match="Nothing matches nope on any node"):
        transfer.pull(fleet, [server.node()], "nope", tmp_path)


@pytest.mark.parametrize("target", ["~", "~/", ".", "/", "a/.."])
def test_a_push_never_empties_the_home_folder(fleet, server, tmp_path, target):
    with pytest.raises(BadInput, match="--delete would empty"):
        transfer.push(fleet, [server.node()], tmp_path, target, (), delete=True)
