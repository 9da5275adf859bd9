import os
import socket

import pytest
from hypothesis import HealthCheck, settings

from tests import policy
from tests.project import Project, isolated_environment

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# These start first, so that no worker is left to finish one alone.
LONGEST = [
    "test_systems",
    "lab",
    "test_stack",
    "test_faults",
    "test_build",
    "test_registry",
    "test_account",
    "test_pins",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share baked images run on one worker, so that nothing is baked twice."""
    on_lab = {item.path for item in items if "lab" in item.fixturenames}
    groups = {item: "lab" if item.path in on_lab else item.path.stem for item in items}
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: [*LONGEST, groups[item]].index(groups[item]))


@pytest.fixture(scope="session", autouse=True)
def isolation(tmp_path_factory):
    """The test process itself gets no credentials, and can connect to this machine only."""
    environment = isolated_environment(tmp_path_factory.mktemp("home"))
    os.environ.clear()
    os.environ.update(environment)
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert not str(host).endswith(("amazonaws.com", "wandb.ai")) and not str(host).startswith("169.254."), host
        return resolve(host, *arguments, **options)

    socket.getaddrinfo = guarded


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Without a cloud. It is the working directory too, for tests that call Python directly."""
    created = Project(tmp_path, local=False)
    monkeypatch.chdir(created.dir)
    return created


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """A project with a local cloud that the tests of one file share."""
    created = Project(tmp_path_factory.mktemp("cloud"))
    yield created
    try:
        policy.require_allowed(created)
    finally:
        created.run("local", "reset", "--yes")
