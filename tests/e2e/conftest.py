import os

import pytest

from bakery.local import host
from tests import policy
from tests.project import Project


@pytest.fixture(scope="session", autouse=True)
def instances_can_boot():
    if problems := host.endpoint_problems() + host.instance_problems():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(problems[0]))


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A cloud with the image `mpi`, which has real Open MPI, libfabric and iperf3."""
    project = Project(tmp_path_factory.mktemp("lab"))
    project.recipe(
        "mpi",
        """
        os: debian13
        targets: [c5n.9xlarge]
        components: {devtools: {packages: [iperf3]}, efa: {source: distro}}
        """,
    )
    try:
        project.build("mpi")
        yield project
        policy.require_allowed(project)
    finally:
        project.run("local", "reset", "--yes")


@pytest.fixture(scope="session")
def frameworks(lab):
    """For slow tests: real PyTorch and Ray, several gigabytes."""
    lab.recipe("frameworks", "base: {recipe: mpi}\ncomponents: {conda: {envs: {pytorch: {pip: [torch, numpy, ray]}}}}")
    return lab.build("frameworks")
