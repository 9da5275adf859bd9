"""What happens on GPU nodes before anything is measured: the wait for the GPUs, and the image's checks."""

import shlex

import pytest

from tests.nccl_logs import p3dn_log
from tests.replay import replay
from tests.standins.gpu_node import GpuNode

DEVICE_CHECK = "libfabric opens an EFA device"


@pytest.fixture(scope="module")
def p3dn(lab):
    lab.run("cluster", "up", "p3dn", "--image", "mpi", "--nodes", "2", "--instance-type", "p3dn.24xlarge")

    def qualify(code):
        with replay(lab, "p3dn", p3dn_log()):
            return lab.json("qualify", "mpi", "--cluster", "p3dn", "--set", "gate={floor: 5, repeats: 1}", code=code)

    yield qualify
    lab.run("cluster", "down", "p3dn", "--yes")


def statuses(outcome, name):
    return [(check["rank"], check["status"]) for check in outcome["checks"] if check["name"] == name]


def test_a_healthy_p3dn_cluster_passes_after_the_images_checks_on_each_node(p3dn):
    outcome = p3dn(code=0)
    assert outcome["verdict"] == "passed" and outcome["value"] == 10
    assert statuses(outcome, "an MPI program runs") == [(0, "passed"), (1, "passed")]
    assert statuses(outcome, DEVICE_CHECK) == [(0, "untested"), (1, "untested")]


def test_a_device_check_that_fails_on_one_node_fails_the_gate_before_it_measures(lab, p3dn):
    # The node now seems to have an EFA device, which the real libfabric cannot open.
    lab.run("cluster", "exec", "p3dn", "--on", "1", "--", "sudo install -D /dev/null /dev/infiniband/uverbs0")
    outcome = p3dn(code=1)
    lab.run("cluster", "exec", "p3dn", "--on", "1", "--", "sudo rm -r /dev/infiniband")
    assert statuses(outcome, DEVICE_CHECK) == [(0, "untested"), (1, "failed")]
    assert outcome["measured"] is None and f"'efa: {DEVICE_CHECK}' failed on rank 1" in outcome["reasons"][0]
    assert lab.json("show", "mpi")["verdicts"][-1]["checks"] == outcome["checks"]


@pytest.mark.parametrize(
    "mishap",
    [
        'kill -9 "$session"',
        pytest.param('kill -STOP "$session"; sleep 45; kill -CONT "$session"', marks=pytest.mark.slow),
    ],
    ids=["lost", "silent"],
)
def test_a_boot_test_outlasts_a_bad_connection(lab, p3dn, mishap, tmp_path):
    # The file makes the mishap happen only on the first try. Its name is this case's own.
    script = f"""
        session=$(pgrep -u "$USER" --newest sshd)
        if [ ! -e /tmp/{tmp_path.name} ]; then touch /tmp/{tmp_path.name}; {mishap}; fi
        echo survived"""
    done = lab.python(f"""
        import bakery
        from bakery.bake.ami import boot_test
        from bakery.checks.model import Check
        host = bakery.Cluster.get("p3dn").nodes[0].host
        [result] = boot_test.run(host, "", [Check("role", "name", {script!r}, (), 300, ())], local=True).results
        print(result.status, result.detail)
        """)
    assert done.stdout == "passed survived\n", done.stderr


def launch_with_fabric_manager(lab, start, code=0):
    """User data adds a unit that starts without holding cloud-init up, as on Amazon Linux, and runs `start`."""
    unit = f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={start}\n[Install]\nWantedBy=multi-user.target\n"
    script = f"""#!/bin/sh
printf %s {shlex.quote(GpuNode().nvidia_smi())} | install /dev/stdin /usr/bin/nvidia-smi
printf %s {shlex.quote(unit)} >/etc/systemd/system/nvidia-fabricmanager.service
systemctl enable --now --no-block nvidia-fabricmanager.service
"""
    user_data = lab.write("fabric.sh", script)
    where = ("--image", "mpi", "--nodes", "1", "--instance-type", "p5.48xlarge")
    return lab.run("cluster", "up", "fabric", *where, "--user-data", user_data, code=code)


@pytest.mark.slow
def test_up_and_start_return_only_once_the_fabric_manager_is_active(lab):
    launch_with_fabric_manager(lab, "/bin/sleep 4")
    lab.run("cluster", "exec", "fabric", "--", "systemctl is-active nvidia-fabricmanager")
    lab.run("cluster", "stop", "fabric", "--yes")
    lab.run("cluster", "start", "fabric", "--yes")
    lab.run("cluster", "exec", "fabric", "--", "systemctl is-active nvidia-fabricmanager")
    lab.run("cluster", "down", "fabric", "--yes")


def test_a_launch_whose_fabric_manager_fails_says_so_and_leaves_nothing(lab):
    before = lab.leftovers()
    assert "the fabric manager has failed" in launch_with_fabric_manager(lab, "/bin/false", code=1).stderr
    assert lab.leftovers() == before
