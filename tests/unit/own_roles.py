"""A user's role `app` in the recipe `r`, and the roles and collections that are installed on their machine."""

import os

import pytest

from bakery.bake import fingerprint, input_lint
from bakery.recipe.load import load
from tests.unit.build_specs import step_of

APP = "recipes/roles/app"
TASKS = f"{APP}/tasks/main.yml"
META = f"{APP}/meta/main.yml"
ROLES = "../home/.ansible/roles"
COLLECTIONS = "../home/.ansible/collections/ansible_collections"


@pytest.fixture
def app(project, monkeypatch):
    """The project, on a machine with nothing of Ansible's installed."""
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(project.home))
    project.write(TASKS, "- ping:")
    project.recipe("r", "os: debian13\nroles: [./roles/app]")
    return project


def parts():
    return fingerprint.inputs(step_of().spec)


def changed_by(edit):
    """The parts of the fingerprint that an edit moves, as `plan` names them."""
    before = parts()
    edit()
    return fingerprint.changed(before, parts())


def findings():
    return input_lint.findings(load("r"))


def only_finding():
    [finding] = findings()
    return finding
