"""The probes' real scripts, on stand-ins for sound and sick nodes."""

import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bakery.bench.health import examine
from bakery.catalog import tables
from bakery.cluster.cluster import Cluster
from bakery.cluster.health import asking, checkup, probe, survey
from bakery.cluster.model import ClusterState
from bakery.core.errors import BakeryError
from bakery.recipe.gate import Benchmark
from bakery.remote.fleet import Outcome
from bakery.remote.node import Node
from tests import nccl_logs
from tests.standins import sick_node
from tests.standins.gpu_node import GpuNode
from tests.standins.sick_node import LOST_GPU, MISSING, REFUSED, WITHOUT_DRIVER, Machine, nvidia_smi, printing, xid

PORT = "sys/class/infiniband/rdmap0s0/ports/1"
DMI = "sys/devices/virtual/dmi/id/product_name"
BARE = Machine({"nvidia-smi": MISSING, "dmesg": printing(REFUSED, 1)}, efas=0)


class Folders:
    """A fleet that runs each node's script here, in a folder that stands for its root."""

    def __init__(self, top):
        self.top = top

    def run(self, scripts, timeout):
        return [self._run(node, script, timeout) for node, script in scripts.items()]

    def _run(self, node, script, timeout):
        root = self.top / str(node.rank)
        if not root.exists():
            return Outcome(node, None, problem="cannot be reached: timed out", lost=True)
        env = os.environ | {"PATH": f"{root}/bin:{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-c", script], cwd=root, env=env, capture_output=True, text=True, timeout=timeout
        )
        return Outcome(node, done.returncode, done.stdout, done.stderr)


@pytest.fixture
def cluster_of(tmp_path, monkeypatch):
    monkeypatch.setattr(asking, "ROOT", ".")
    monkeypatch.setattr(checkup, "_SHORTEST_WATCH", 0)
    monkeypatch.setattr(Cluster, "_require_key", lambda self: None)

    def make(*machines, kind="p4d.24xlarge", local=False, gpus=0, size=0):
        """A machine that is None does not answer. Without a `kind` they are adopted, with so many `gpus`."""
        if kind:
            gpus = tables.load().instance_type(kind).gpus
        nodes = []
        for rank, machine in enumerate(machines):
            nodes.append(Node(rank, "worker", f"i-{rank}", f"10.0.0.{rank}", None, kind, gpus))
            if machine:
                machine.install(tmp_path / str(rank))
                (tmp_path / str(rank) / ".bakery/lab").mkdir(parents=True)
        lease = "lease" if kind else None
        state = ClusterState("lab", "ada", tuple(nodes), tmp_path, "", lease, size=size or len(nodes))
        return Cluster(SimpleNamespace(is_local=local) if kind else None, state, Folders(tmp_path))

    return make


def kinds(reports):
    return [[finding.kind for finding in report.findings] for report in reports]


def test_a_sound_node_has_no_remark(cluster_of):
    # The other device is a ConnectX bridge, as on p6-b200.
    bridge = {"sys/class/infiniband/ibp1s0/device/device": "0x1021\n", "sys/class/infiniband/ibp1s0/ports/1/state": "1"}
    [report] = probe(cluster_of(Machine(files=bridge)))
    assert report.summary() == {"rank": 0, "id": "i-0", "healthy": True, "findings": [], "warnings": []}


def with_smi(program):
    return Machine({"nvidia-smi": program})


@pytest.mark.parametrize(
    ("machine", "expected", "words"),
    [
        (with_smi(nvidia_smi(7)), ["gpu-count"], "shows 7 GPUs, and p4d.24xlarge has 8"),
        (with_smi(printing(f"{sick_node.listing(7)}\n{LOST_GPU}", 255)), ["gpu-count", "gpu-lost"], "0000:C1:00.0"),
        (with_smi(MISSING), ["gpu-driver"], "nvidia-smi is missing"),
        (with_smi(WITHOUT_DRIVER), ["gpu-driver"], "couldn't communicate"),
        (with_smi(nvidia_smi(8, {"Remapped Rows/Pending": "Yes"})), ["remap-pending"], "needs a reset"),
        (Machine({"systemctl": GpuNode("failed").systemctl()}), ["fabric"], "the fabric manager has failed"),
        (Machine({"python3": printing("802")}), ["cuda"], "error 802"),
        (Machine({"dmesg": printing(xid(79))}), ["xid-79"], "fallen off the bus"),
        (Machine({"dmesg": printing(REFUSED, 1), "sudo": printing(xid(48))}), ["xid-48"], "double-bit"),
        (Machine({"dmesg": printing(REFUSED, 1), "journalctl": printing(xid(48))}), ["xid-48"], "double-bit"),
        (with_smi(nvidia_smi(8, {"Fabric/State": "In Progress"})), ["fabric"], "In Progress"),
        (Machine(efas=3), ["efa-count"], "3 EFA devices, and p4d.24xlarge has 4"),
        (Machine(efas=0), ["efa-count"], "0 EFA devices"),
        (Machine(files={f"{PORT}/state": "1: DOWN\n"}), ["efa-port"], "rdmap0s0 is DOWN"),
    ],
)
def test_a_fault_is_found(cluster_of, machine, expected, words):
    [report] = probe(cluster_of(machine))
    assert kinds([report]) == [expected]
    assert words in report.findings[-1].sentence


def test_a_type_whose_cards_share_efa_devices_needs_only_those_that_a_launch_asks_for(cluster_of):
    machines = with_smi(nvidia_smi(4)), Machine({"nvidia-smi": nvidia_smi(4)}, efas=3)
    assert kinds(probe(cluster_of(*machines, kind="p6e-gb200.36xlarge"))) == [[], ["efa-count"]]


def test_a_node_with_fewer_devices_than_its_peers_is_named_although_its_type_has_no_more(cluster_of):
    reports = probe(cluster_of(Machine(), Machine({"nvidia-smi": nvidia_smi(7)}, efas=3), kind="c5n.9xlarge"))
    assert kinds(reports) == [[], ["efa-count", "gpu-count"]]


def test_a_stopped_cluster_is_not_called_sick(cluster_of):
    cluster = cluster_of(None)
    cluster.found = replace(cluster.found, nodes=(replace(cluster.nodes[0], state="stopped"),))
    with pytest.raises(BakeryError, match="lab is stopped"):
        probe(cluster)


def test_an_nvidia_smi_that_hangs_is_a_finding_and_the_other_probes_go_on(cluster_of, monkeypatch):
    monkeypatch.setattr(survey, "script", lambda: asking.script("survey.sh", seconds=1))
    machine = Machine({"nvidia-smi": "#!/bin/sh\ntrap '' TERM\nsleep 600"}, efas=3)
    assert kinds(probe(cluster_of(machine))) == [["efa-count", "gpu-hang"]]


def test_errors_that_efa_counts_during_the_checks_are_found(cluster_of, tmp_path):
    begun = checkup.Checkup.begin(cluster_of(Machine()))
    (tmp_path / "0" / PORT / "hw_counters/rx_drops").write_text("4000\n")
    [finding] = begun.finish()[0].findings
    assert finding.sentence == "rx_drops of the EFA device rdmap0s0 rose by 4000 during the checks."


@pytest.mark.parametrize(
    ("machine", "arguments", "words"),
    [
        (Machine({"dmesg": printing(REFUSED, 1)}), {}, "kernel log cannot be read: sudo: a password is required"),
        (Machine({"modinfo": printing("", 1)}, efas=0), {}, "the image has no efa module"),
        (Machine(files={f"{PORT}/state": "", f"{PORT}/phys_state": ""}), {}, "its state cannot be read"),
        (BARE, {"local": True}, "GPUs were not checked, since the local cloud has none"),
        (Machine({"nvidia-smi": WITHOUT_DRIVER}, efas=0), {"local": True}, "EFA was not checked"),
        (BARE, {"kind": ""}, "GPUs were not checked, if it has any. nvidia-smi is missing."),
        (Machine(efas=0, files={DMI: "p4d.24xlarge\n"}), {"kind": ""}, "none of these hosts has a device"),
    ],
)
def test_what_was_not_checked_is_said(cluster_of, machine, arguments, words):
    [report] = probe(cluster_of(machine, **arguments))
    assert report.healthy
    assert words in " ".join(report.warnings)


def test_what_a_local_node_does_show_is_judged(cluster_of):
    logged = Machine(BARE.programs | {"dmesg": printing(xid(79))}, efas=0)
    machines = BARE, logged, with_smi(WITHOUT_DRIVER), Machine({"nvidia-smi": nvidia_smi(7)}, efas=2)
    assert kinds(probe(cluster_of(*machines, local=True))) == [
        [],
        ["xid-79"],
        ["gpu-driver"],
        ["efa-count", "gpu-count"],
    ]


def test_adopted_hosts_of_an_unknown_type_are_held_to_their_peers(cluster_of):
    sound, short = probe(cluster_of(Machine(), Machine({"nvidia-smi": nvidia_smi(7)}, efas=3), kind=""))
    assert sound.healthy
    assert short.summary()["findings"] == [
        "It has 3 EFA devices, and its peers have 4.",
        "nvidia-smi shows 7 GPUs, and its peers have 8.",
    ]


def test_an_adopted_host_is_held_to_the_type_in_its_firmware_unless_it_is_a_container(cluster_of):
    firmware = {DMI: "p5.48xlarge\n"}
    machines = Machine(files=firmware), Machine(files=firmware | {"run/.containerenv": ""})
    host, container = probe(cluster_of(*machines, kind=""))
    assert host.summary()["findings"] == ["It has 4 EFA devices, and p5.48xlarge has 32."]
    assert container.healthy


def test_an_adopted_host_is_held_to_its_stated_gpus_and_to_the_fabric_that_it_has_begun_to_join(cluster_of):
    machine = with_smi(nvidia_smi(2, {"Fabric/State": "In Progress", "Fabric/Status": "N/A"}))
    assert kinds(probe(cluster_of(machine, kind="", gpus=4))) == [["gpu-count", "fabric"]]


def test_a_node_that_is_silent_or_gone_is_a_finding_and_no_error(cluster_of):
    sound, silent, gone = probe(cluster_of(Machine(), None, size=3))
    assert sound.healthy
    assert silent.summary()["findings"] == ["It cannot be reached: timed out."]
    assert (gone.rank, gone.summary()["findings"]) == (2, ["Its instance is gone."])


def test_the_scripts_that_were_stopped_for_a_lost_node_run_again():
    first, second = (Node(rank, "worker", f"i-{rank}", "", None) for rank in range(2))
    answers = [[Outcome(first, None, lost=True), Outcome(second, None, problem="was stopped")], [Outcome(second, 0)]]
    fleet = SimpleNamespace(run=lambda scripts, timeout: answers.pop(0))
    outcomes = asking.each(fleet, {first: "", second: ""}, 1)
    assert outcomes[first].lost and outcomes[second].ok


def with_nccl(**programs):
    """Its TCP is sound. Its mpirun prints a lower figure if the node at 10.0.0.2 is in the host file."""
    mpirun = """#!/bin/sh
[ "$2" = 16 ] && [ "$(grep -c ' slots=8$' "$4")" = 2 ] || exit 1
if grep -q '^10.0.0.2 ' "$4" || [ "${PWD##*/}" = 2 ]; then exec slow; else exec fast; fi"""
    usual = {
        "python3": '#!/bin/sh\ncase $3 in receive) echo "9e9 bit/s" ;; "") echo 0 ;; esac',
        "mpirun": mpirun,
        "all_reduce_perf": "",
        "fast": printing(nccl_logs.log(60)),
        "slow": printing(nccl_logs.log(45)),
    }
    return Machine(usual | programs)


def test_nccl_between_pairs_names_the_slow_gpu_node(cluster_of):
    reports = examine(cluster_of(with_nccl(), with_nccl(), with_nccl()))
    assert kinds(reports) == [[], [], ["slow"]]
    assert (
        "45 GB/s over NCCL in the best of 4 runs, and its peers' median is 60 GB/s" in reports[2].findings[0].sentence
    )


def test_nccl_is_not_run_beside_a_users_job(cluster_of):
    busy = with_nccl(**{"nvidia-smi": nvidia_smi(8, {"Processes": {"Process ID": 2355}})})
    reports = examine(cluster_of(busy, with_nccl(), with_nccl()))
    assert kinds(reports) == [[], [], []]
    assert reports[0].warnings == ("Its speed over NCCL was not compared, since a job is using its GPUs.",)


def test_two_nodes_are_not_compared_before_a_suite_that_has_no_direction(cluster_of):
    for report in examine(cluster_of(Machine(), Machine()), Benchmark(suite="mpi")):
        assert report.warnings == ("Its speed was not compared, since mpi cannot tell which of two nodes is slow.",)


def test_a_node_that_dies_during_the_runs_is_named_and_its_partner_is_not(cluster_of):
    dying = Machine(BARE.programs | {"python3": '#!/bin/sh\nmv "$PWD" "$PWD.gone"'}, efas=0)
    waiting = Machine(BARE.programs | {"python3": printing("timed out", 1)}, efas=0)
    reports = examine(cluster_of(waiting, dying, kind="c6i.large"))
    assert kinds(reports) == [[], ["unreachable"]]
    assert "another node was lost" in reports[0].warnings[0]


def test_runs_that_fail_on_all_nodes_blame_none_and_are_reported(cluster_of):
    walled = Machine(BARE.programs | {"python3": printing("TimeoutError: timed out", 1)}, efas=0)
    for report in examine(cluster_of(walled, walled, kind="c6i.large")):
        assert report.healthy
        assert report.warnings == (
            "Its speed over TCP was not compared, since its runs failed: TimeoutError: timed out.",
        )
