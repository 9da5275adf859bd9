"""The probe that `cluster up` and `start` repeat, on stand-ins for a GPU node's programs."""

import subprocess

import pytest

from bakery.cluster.gpu_wait import probe_script
from tests.standins.gpu_node import GpuNode

P4D, P5, G5 = "p4d.24xlarge", "p5.48xlarge", "g5.8xlarge"
USABLE, NEVER, NOT_YET = 0, 1, 75


def probe(tmp_path, instance_type, node, local=False):
    argv = ["bash", "-c", probe_script(instance_type, local)]
    done = subprocess.run(argv, env=node.install(tmp_path), capture_output=True, text=True)
    return done.returncode, done.stdout.strip()


@pytest.mark.parametrize(
    ("instance_type", "node", "expected"),
    [
        (P5, GpuNode(), (USABLE, "")),
        (P4D, GpuNode(fabrics=[("N/A", "N/A")] * 8), (USABLE, "")),
        (P4D, GpuNode(manager="activating"), (NOT_YET, "the fabric manager is still starting")),
        (P4D, GpuNode(manager="inactive", job="117"), (NOT_YET, "the fabric manager is still starting")),
        (P4D, GpuNode(manager="inactive"), (NOT_YET, "the fabric manager is inactive")),
        (P4D, GpuNode(manager="failed"), (NEVER, "the fabric manager has failed")),
        (P4D, GpuNode(cuda_error=802), (NOT_YET, "CUDA does not start, with error 802")),
        (P4D, GpuNode(manager=None, cuda_error=802), (NOT_YET, "CUDA does not start, with error 802")),
        (
            P5,
            GpuNode(fabrics=[("Completed", "Success")] * 7 + [("In Progress", "N/A")]),
            (NOT_YET, "a GPU's fabric state is In Progress, N/A"),
        ),
        # NVIDIA's unit fails where there is no NVSwitch, which does no harm.
        (G5, GpuNode(manager="failed", fabrics=[("N/A", "N/A")]), (USABLE, "")),
    ],
)
def test_the_gpus_are_usable_once_the_fabric_is_up_and_cuda_starts(tmp_path, instance_type, node, expected):
    assert probe(tmp_path, instance_type, node) == expected


def test_a_driver_that_sees_no_gpu_is_waited_for_on_aws(tmp_path):
    code, reason = probe(tmp_path, G5, GpuNode(manager="failed", fabrics=[]))
    assert code == NOT_YET
    assert "couldn't communicate with the NVIDIA driver" in reason


def test_a_driver_that_sees_no_gpu_is_not_waited_for_on_the_local_cloud(tmp_path):
    code, _ = probe(tmp_path, P5, GpuNode(manager="failed", fabrics=[]), local=True)
    assert code == USABLE
