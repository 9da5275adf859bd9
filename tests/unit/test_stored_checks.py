"""Which checks the gate runs, and what it makes of their results."""

import json

import pytest

from bakery.bake import earlier_inputs, provenance
from bakery.checks import load as checks
from bakery.checks import stored
from bakery.core import redact
from bakery.recipe.load import load
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from bakery.release import node_checks
from tests.unit import documents
from tests.unit.build_specs import step_of

OWN = """
checks:
  - {name: greets, run: 'sh greet "$greeting"'}
  - {name: logs in, run: 'login "$hub_token"'}
  - {name: is fresh, run: "true", gate: false}
"""
OWN_LEFT_OUT = ("logs in", "is fresh")


@pytest.fixture
def record(scripted):
    return Record(scripted.cloud)


@pytest.fixture
def recipe(project):
    text = "base: {recipe: efa-amzn2}\nvars: {greeting: hello, hub_token: hunter2-hunter2}"
    project.recipe("mine", text, shell="true")
    project.write("recipes/roles/mine/checks/main.yml", OWN)
    project.write("recipes/roles/mine/checks/greet", "echo $1\n")
    return load("mine")


def all_text(record, gate):
    """The stored document, and the files that it holds encoded."""
    contents = [file.content.decode() for check in gate.runnable for file in check.files]
    return "".join([record.text("images/mine/1/checks.json"), *contents])


def names(found):
    return {check.name for check in found}


def test_the_gate_gets_the_checks_as_they_were_baked(project, recipe, record):
    baked = checks.of(recipe)
    stored.store(record, "mine", "1", baked)
    project.write("recipes/roles/mine/checks/greet", "exit 1\n")
    gate = stored.for_gate(record, "mine", "1")
    assert gate.runnable == [check for check in baked if check.role != "cleanup" and check.name not in OWN_LEFT_OUT]
    assert {"nvidia-smi lists a GPU", "libfabric opens an EFA device", "/dev/gdrdrv exists"} <= names(gate.runnable)


def test_a_check_with_a_secret_variable_is_untested_on_the_gate(recipe, record):
    stored.store(record, "mine", "1", checks.of(recipe))
    gate = stored.for_gate(record, "mine", "1")
    assert {result.name: result.status for result in gate.unavailable} == {"logs in": "untested"}
    assert "hunter2" not in all_text(record, gate)


@pytest.mark.parametrize(
    ("check", "file", "is_withheld"),
    [
        ({"run": "ssh -i file host"}, "-----BEGIN OPENSSH PRIVATE KEY-----\n", True),
        ({"run": ". file"}, "HF_TOKEN=written-out\n", True),
        ({"run": "API_TOKEN=written-out curl x"}, "", True),
        ({"run": "login $item", "each": "api_token.split(',')"}, "", True),
        ({"run": 'API_TOKEN="$(cat /etc/token)" curl x'}, "MAX_TOKENS=100000\n", False),
    ],
)
def test_a_secret_in_a_script_a_file_or_an_item_is_not_stored(project, record, check, file, is_withheld):
    project.recipe("mine", "os: debian13\nvars: {api_token: 'written-out,second-one'}", shell="true")
    project.write("recipes/roles/mine/checks/main.yml", json.dumps({"checks": [{"name": "own", **check}]}))
    project.write("recipes/roles/mine/checks/file", file)
    stored.store(record, "mine", "1", checks.of(load("mine")))
    gate = stored.for_gate(record, "mine", "1")
    assert ("mine" in {result.role for result in gate.unavailable}) == is_withheld
    assert "written-out" not in all_text(record, gate)


@pytest.mark.parametrize("name", ["hub_token", ".netrc", "service.keytab"])
def test_a_checks_file_that_is_named_like_a_secret_is_not_stored(project, record, name):
    project.recipe("mine", shell="true")
    project.write("recipes/roles/mine/checks/main.yml", "checks: [{name: own, run: 'true'}]")
    project.write(f"recipes/roles/mine/checks/{name}", "written-out")
    stored.store(record, "mine", "1", checks.of(load("mine")))
    gate = stored.for_gate(record, "mine", "1")
    assert names(gate.unavailable) == {"own"}
    assert "written-out" not in all_text(record, gate)


def store_earlier_manifest(record, recipe, without=None):
    """The record as a release left it that stored no checks. Its boot test lacked the check `without`."""
    manifest = None
    for link in recipe.chain:
        step = step_of(link.name)
        facts = provenance.recipe_facts(step, "1", step.base, manifest, None).plain()
        manifest = Manifest.model_validate(
            documents.manifest() | facts | {"inputs": earlier_inputs.of(link, step.spec)}
        )
    ran = [check for check in checks.of(recipe) if check.name != without]
    rows = [{"role": check.role, "name": check.name, "status": "passed", "detail": ""} for check in ran]
    record.write("images/mine/1/manifest.json", manifest.plain() | {"checks": rows})


def test_an_image_without_stored_checks_is_checked_against_its_own_versions(project, recipe, record):
    store_earlier_manifest(record, recipe)
    project.recipe("efa-amzn2-base", "extends: efa-amzn2-base\ncomponents: {nvidia_driver: {version: 580.95.05}}")
    gate = stored.for_gate(record, "mine", "1")
    scripts = "".join(check.script for check in gate.runnable)
    assert {"greets", "nvidia-smi lists a GPU"} <= names(gate.runnable)
    assert "nvidia_driver_version=570.195.03" in scripts
    assert "580.95.05" not in scripts


def test_such_an_image_is_not_held_to_a_check_that_was_added_since(recipe, record):
    store_earlier_manifest(record, recipe, without="conda works")
    assert "conda works" not in names(stored.for_gate(record, "mine", "1").runnable)


def test_such_an_image_is_not_checked_with_a_mask_for_a_secret(recipe, record):
    store_earlier_manifest(record, recipe)
    gate = stored.for_gate(record, "mine", "1")
    assert names(gate.unavailable) == {"logs in"}
    assert not any(redact.MASK in check.script for check in gate.runnable)


def test_such_an_image_is_not_held_to_a_role_that_has_changed(project, recipe, record):
    store_earlier_manifest(record, recipe)
    project.write("recipes/roles/mine/checks/greet", "exit 1\n")
    gate = stored.for_gate(record, "mine", "1")
    assert "greets" in names(gate.unavailable)
    assert "greets" not in names(gate.runnable)


def test_nor_is_it_held_to_a_role_that_now_comes_from_galaxy(project, recipe, record):
    store_earlier_manifest(record, recipe)
    project.write("recipes/requirements.yml", "- {src: acme.mine, name: mine}")
    project.recipe("mine", "os: debian13\ngalaxy: ./requirements.yml\nroles: [mine]")
    assert "greets" in names(stored.for_gate(record, "mine", "1").unavailable)


@pytest.mark.parametrize(("gpus", "efas", "excused"), [(8, 4, ()), (0, 1, ("gpu",)), (1, 0, ("efa",))])
def test_on_aws_a_device_that_the_type_has_is_never_excused(gpus, efas, excused):
    assert node_checks.may_lack(False, gpus, efas) == excused
