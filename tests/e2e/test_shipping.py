"""The container of efa-debian13-base, on its way to a job: through a registry, as an archive and as a squashfs."""

import json
import shutil
import subprocess
import tempfile

import pytest

from bakery.containers import podman
from tests import registries

pytestmark = pytest.mark.slow

JOB = r"""
cd /tmp
cat >sum.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(void) {
    int rank, one = 1, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks\n", sum);
    return MPI_Finalize();
}
END
cat >version.cu <<'END'
#include <nccl.h>
#include <stdio.h>
__global__ void kernel() {}
int main() {
    int version;
    ncclGetVersion(&version);
    printf("NCCL %d\n", version);
}
END
mpicc sum.c -o sum
mpirun --oversubscribe -np 2 ./sum
nvcc version.cu -o version -lnccl
./version
"""


@pytest.fixture
def scratch(tmp_path):
    """A folder that goes at once, since these files take gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def elsewhere(scratch):
    """Podman's options for a store of its own. It stands for another machine, which has none of the layers."""
    # Podman refuses a runroot of more than 50 characters, which pytest's folders have.
    with tempfile.TemporaryDirectory() as runroot:
        yield f"--root={scratch}/store", f"--runroot={runroot}", "--storage-driver=overlay"


def ship(container, *flags):
    shipped = container.project.json("container", "efa-debian13-base", *flags)
    assert shipped["reused"]
    return shipped


def run_job(image, *store):
    options = ("--rm", "--network=none", *podman.limits())
    return podman.run(*store, "run", *options, image, "sh", "-ec", JOB).stdout.splitlines()


def test_the_container_runs_mpi_and_nvcc(stack_container):
    assert run_job(stack_container.name) == ["2 ranks", "NCCL 22903"]


def test_a_pushed_container_is_pulled_and_runs_mpi_and_nvcc(stack_container, scratch, elsewhere):
    with registries.serving(scratch / "registry") as host:
        shipped = ship(stack_container, "--push", f"{host}/gpu/base:v1")
        assert registries.digest_in_registry(host, "gpu/base", "v1") == shipped["digest"]
        podman.run(*elsewhere, "pull", "--tls-verify=false", shipped["pushed"])
    assert run_job(shipped["pushed"], *elsewhere) == ["2 ranks", "NCCL 22903"]
    assert stack_container.project.json("show", shipped["digest"])["id"] == shipped["id"]


def test_the_sbom_has_the_user_space_half_alone(stack_container):
    described = stack_container.project.json("sbom", stack_container.result["digest"])
    assert described["metadata"]["component"]["name"] == "efa-debian13-base"
    names = {part["name"] for part in described["components"]}
    assert {"libfabric1", "nccl"} <= names
    assert not {"nvidia-driver", "efa-driver"} & names


def test_a_containers_sbom_has_source_packages_and_condas_python_packages(stack_container):
    described = stack_container.project.json("sbom", stack_container.result["digest"])
    purls = [part.get("purl", "") for part in described["components"]]
    assert any(purl.startswith("pkg:deb/debian/libc6@") and purl.endswith("&upstream=glibc") for purl in purls)
    assert any(purl.startswith("pkg:pypi/conda@") for purl in purls)
    assert "compositions" not in described


def test_the_squashfs_unpacks_to_what_enroot_starts(stack_container, scratch):
    ship(stack_container, "--out", scratch / "base.sqsh")
    root = scratch / "root"
    subprocess.run(["unsquashfs", "-user-xattrs", "-d", root, scratch / "base.sqsh"], check=True, capture_output=True)
    variables = (root / "etc/environment").read_text().splitlines()
    assert {"NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"} <= set(variables)
    assert (root / "etc/fstab").read_text() == ""
    manifest = json.loads((root / "etc/bakery/manifest.json").read_text())
    assert manifest["fingerprint"] == stack_container.result["fingerprint"]
    # As enroot starts it: with only these variables, and through /etc/rc.
    start = ["env", "-i", *variables, shutil.which("chroot"), root, "/bin/sh", "/etc/rc"]
    assert "Cuda compilation tools" in subprocess.check_output([*start, "nvcc", "--version"], text=True)


def test_the_archive_is_the_same_image(stack_container, scratch):
    project = stack_container.project
    shipped = ship(stack_container, "--out", scratch / "base.tar")
    assert shipped["digest"] == stack_container.result["digest"]
    changes = project.run("diff", "container:efa-debian13-base", f"oci-archive:{scratch}/base.tar")
    assert changes.stdout.endswith("No differences.\n")
    assert project.json("show", scratch / "base.tar")["id"] == shipped["id"]


def test_the_bake_is_logged_to_wandb(stack_container):
    if stack_container.result["reused"]:
        pytest.skip("this machine had the container already")
    run = stack_container.project.last_wandb_run()
    assert run.config["image_id"] == stack_container.result["id"]
    assert run.summary["status"] == "ready"
    assert "efa-debian13-base.container" in [artifact["name"] for artifact in run.of("artifact")]


def test_a_container_of_somebody_elses_is_left_to_inspect(stack_container, tmp_path):
    with registries.small_image(tmp_path, "localhost/tests/foreign") as image_id:
        assert "bakery inspect" in stack_container.project.run("sbom", f"sha256:{image_id}", code=2).stderr
