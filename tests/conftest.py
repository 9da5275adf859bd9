import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from bakery.core import startup
from tests.cloud import local_cloud
from tests.guard import sitecustomize  # noqa: F401  (it guards this process too)
from tests.project import Project, isolated_environment

# With Python's defaults, a quarter of the unit tests' time goes to the garbage collector.
startup.collect_less()
# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.released.steps", "tests.released.user")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Fixtures with a baked image that several files share.
SHARED = ("lab", "site", "stack_container")
# The unit tests start at once, while the other workers wait for the base image. Then come the longest groups, so that
# no worker is left to finish one alone.
FIRST = ["test_stack", "lab", "unit", "site", "test_build", "test_registry", "test_account", "test_tutorial"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share baked images run on one worker, so that nothing is baked twice."""
    group_of_file = {item.path: "unit" if item.path.parent.name == "unit" else item.path.stem for item in items}
    group_of_file |= {item.path: name for item in items for name in SHARED if name in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of_file[item.path]))
    place = {group: number for number, group in enumerate(FIRST)}
    items.sort(key=lambda item: place.get(group_of_file[item.path], len(FIRST)))


@pytest.fixture(scope="session", autouse=True)
def isolation(tmp_path_factory):
    """The test process itself gets no credentials."""
    environment = isolated_environment(tmp_path_factory.mktemp("home"))
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Without a cloud. It is the working directory too, for tests that call Python directly."""
    created = Project(tmp_path, local=False)
    monkeypatch.chdir(created.dir)
    return created


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """A project with a local cloud that the tests of one file share."""
    with local_cloud(tmp_path_factory.mktemp("cloud")) as created:
        yield created
