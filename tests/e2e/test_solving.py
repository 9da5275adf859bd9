"""Pins of conda and pip packages, from the real solvers and a live index. No instance is needed."""

import json

import pytest

from bakery.core import settings
from bakery.core.errors import BadInput
from bakery.recipe import rule_check
from bakery.recipe.load import load
from bakery.recipe.lock.pinning import Pinner
from tests.project import CACHE

AMI = "base: {ami: ami-0123456789abcdef0}\n"


def environments(project, name):
    return json.loads((project.dir / "bakery.lock").read_text())["recipes"][name]["environments"]


def findings_of_envs(recipe):
    return {
        (finding.rule, finding.severity) for finding in rule_check.findings(recipe) if finding.rule.startswith("env-")
    }


@pytest.mark.slow
def test_packages_are_solved_for_the_images_glibc_and_python(project):
    env = "components: {conda: {envs: {e: {conda: [python=3.11], pip: [numpy]}}}}"
    project.recipe("old", f"{AMI}os: amzn2\n{env}")
    project.recipe("new", f"{AMI}os: debian13\n{env}")
    project.run("lock", "--all")
    old = environments(project, "old")["envs/e"]["pip"][0]
    new = environments(project, "new")["envs/e"]["pip"][0]
    assert old.startswith("numpy==2.2.6 --hash=sha256:")  # the last with wheels for glibc 2.17
    assert new.split()[0] != old.split()[0]
    assert "://" not in (project.dir / "bakery.lock").read_text()
    assert "python" in environments(project, "old")  # for Ansible


def test_an_unsolvable_env_is_refused_by_name_and_writes_nothing(project):
    project.recipe("r", AMI + "os: debian13\ncomponents: {conda: {envs: {e: {conda: [python=1.1]}}}}")
    assert "python=1.1" in project.run("lock", "r", code=2).stderr
    assert not (project.dir / "bakery.lock").exists()


def test_solved_pytorch_that_a_childs_driver_cannot_run_stops_a_build_and_is_reported_by_lock(project):
    """Before the solver has run, the range gives only a warning."""
    env = "{conda: {envs: {e: {pip: ['torch>=2.14,<2.15']}}}}"
    project.recipe("p", f"os: amzn2023\nbase: {{ami: ami-0123456789abcdef0}}\ncomponents: {env}")
    project.write("recipes/driver.run", "")
    project.recipe(
        "c", "base: {recipe: p}\ncomponents: {nvidia_driver: {version: 570.195.03, url: 'file://./driver.run'}}"
    )
    child = load("c")
    assert findings_of_envs(child) == {("env-cuda", "warning")}

    pinner = Pinner(settings.load(cache=CACHE), None)
    pins, _ = pinner.pin(child.parent)
    with pytest.raises(BadInput, match=r"PyTorch for CUDA 13\.0, which needs driver 580 or newer, not 570\.195\.03"):
        pinner.pin(child)

    pinner.save([(child.parent, pins)])
    assert "a build is refused" in project.run("lock", "c").stderr
    assert findings_of_envs(child) == {("env-cuda", "error")}
