"""A fault in `container` blames no recipe, and leaves no container and no image that is unfinished or untested."""

import json
import subprocess

import pytest

from bakery.containers import podman, stored
from tests import faults, podman_proxy
from tests.podman_proxy import FAILURE, LOST_ANSWER, Stage
from tests.project import until

pytestmark = pytest.mark.slow

BASE = "localhost/bakery-base/debian:trixie"
STAGES = {
    "builder": Stage(" run --name=bakery-sandbox-"),
    "roles": Stage("/run/bakery/python"),  # Ansible's connection
    "commit": Stage(" commit "),
    "checks": Stage("timeout -k", 2),  # the first asks what the container lacks
    "tag": Stage(" tag "),
}
# It calls no AWS, so Podman's faults take the place of those.
EXITS = {fault: faults.EXITS[fault] for fault in faults.SIGNALS} | {FAILURE: [1], LOST_ANSWER: [1]}


def ask(store, *arguments):
    argv = [*store.podman, *podman.command(*arguments)[1:]]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def images(store):
    """The names of each image but the base. One that has none gives an empty list."""
    names = {image["Id"]: image.get("Names") or [] for image in json.loads(ask(store, "images", "-a", "--format=json"))}
    return [sorted(each) for each in names.values() if each != [BASE]]


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """It gets the machine's base if there is one, since making that takes longer than a case."""
    created = podman_proxy.Store(tmp_path_factory.mktemp("store"))
    if stored.find(BASE):
        archive = created.folder / "base.tar"
        podman.run("save", "--quiet", f"--output={archive}", BASE)
        ask(created, "load", "--quiet", f"--input={archive}")
        archive.unlink()
    yield created
    ask(created, "rmi", "--all", "--force")


@pytest.fixture(autouse=True)
def only_the_base_is_kept(store):
    yield
    for image in json.loads(ask(store, "images", "-a", "--format=json")):
        if image.get("Names") != [BASE]:
            ask(store, "rmi", "--force", "--ignore", "--no-prune", image["Id"])


@pytest.mark.parametrize("fault", EXITS)
@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_in_the_bake_of_a_container(project, store, tmp_path, stage, fault):
    project.recipe("plain")
    arguments = ["--json", "container", "plain"]
    injected = int(faults.SIGNALS[fault]) if fault in faults.SIGNALS else fault
    done = store.run_into(injected, STAGES[stage], project, arguments, tmp_path / "faulty")
    faults.require_fitting_end(done, fault, EXITS)
    assert done.returncode != 1 or ("injected" in done.stderr and "recipe" not in done.stderr.partition("error:")[2])
    if fault == "sigkill":
        until(lambda: not ask(store, "ps", "--all", "--quiet"))
        ask(store, "image", "prune", "--force")
    assert ask(store, "ps", "--all", "--quiet") == ""
    is_finished = stage == "tag" and fault != FAILURE
    assert [len(names) for names in images(store)] == ([1] if is_finished else [])

    result = json.loads(project.run(*arguments, env=store.env(tmp_path / "sound")).stdout)
    assert (result["reused"], result["checks"]["failed"]) == (is_finished, 0)
    assert images(store) == [sorted([result["name"], "localhost/bakery/plain:latest"])]
    assert ask(store, "ps", "--all", "--quiet") == ""
