"""apt's lists are refreshed ahead of the roles and scripts that would find none, and of no others."""

import pytest

from bakery.bake import playbook
from tests.unit.build_specs import step_of
from tests.unit.own_roles import META, TASKS, app

__all__ = ["app"]
pytestmark = pytest.mark.usefixtures("app")


def steps(part="own"):
    listed = playbook.variables(step_of().spec)[f"bakery_{part}_steps"]
    return [step["tasks"] if step["role"] == "playbook" else step["role"] for step in listed]


@pytest.mark.parametrize(
    "tasks",
    [
        "- package: {name: tree}",
        "- ansible.builtin.apt: name=tree update_cache=no",
        "- apt: {name: tree, update_cache: true, cache_valid_time: 3600}",
        "- {apt: {update_cache: true}, when: x}\n- apt: {name: tree}",
        "- action: '{{ ansible_pkg_mgr }} name=tree'",
        "- shell: DEBIAN_FRONTEND=noninteractive apt-get -y install tree",
        "- command: {argv: [apt, install, tree]}",
    ],
)
def test_a_role_that_installs_without_a_refresh_gets_one(app, tasks):
    app.write(TASKS, tasks)
    assert steps() == ["facts", "package_lists", "own/app"]


@pytest.mark.parametrize(
    "tasks",
    [
        "- copy: {dest: /etc/note, content: apt-get install tree}",
        "- package: {name: tree, state: absent}",
        "- apt: update_cache=yes\n- package: {name: tree}",
        "- shell: apt-get update && apt-get install tree",
    ],
)
def test_any_other_role_does_not_wait_for_one(app, tasks):
    app.write(TASKS, tasks)
    assert steps() == ["facts", "own/app"]


@pytest.mark.parametrize(
    ("text", "refreshes"),
    [
        ("apt-get install -y tree", 1),
        ("#!/bin/sh\n# apt-get update\nsudo DEBIAN_FRONTEND=noninteractive apt-get -y \\\n  install tree", 1),
        ("if [ -e /x ]; then\n  apt update\nfi\nsudo apt -y upgrade", 1),
        ("sudo apt-get update\nsudo apt-get install -y tree", 0),
        ("apt-get update && apt-get install -y tree", 0),
        ("# apt-get install tree\npip install tree", 0),
    ],
)
def test_a_script_gets_a_refresh_if_it_installs_without_one(app, text, refreshes):
    app.write("recipes/setup.sh", text)
    app.recipe("r", "os: debian13\nscripts: [{run: echo}, ./setup.sh]")
    assert steps("component") == ["roles/recipe_scripts", *["package_lists"] * refreshes, "roles/recipe_scripts"]


def test_dnf_needs_none(app):
    app.write(TASKS, "- package: {name: tree}")
    app.recipe("r", "os: amzn2023\nroles: [./roles/app]")
    assert steps() == ["facts", "own/app"]


def test_the_refresh_for_a_dependency_comes_after_the_role_that_sets_up_a_proxy(app):
    app.write("recipes/roles/proxy/tasks/main.yml", "- ping:")
    app.write("recipes/roles/tools/tasks/Debian.yml", "- package: {name: tree}")
    app.write(META, "dependencies: [tools]")
    app.recipe("r", "os: debian13\nbefore: [./roles/proxy, ./roles/app]")
    assert steps("before") == ["facts", "own/proxy", "package_lists", "own/app"]
