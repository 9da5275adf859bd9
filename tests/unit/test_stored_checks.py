"""Which checks the gate runs, and what it makes of their results."""

import json
from types import SimpleNamespace

import pytest

from bakery.bake import fingerprint, manifest, plan
from bakery.checks import load as checks
from bakery.checks import stored
from bakery.core import files, redact
from bakery.recipe.load import load
from bakery.recipe.lock.lockfile import Pins
from bakery.release import node_checks

OWN = """
checks:
  - {name: greets, run: 'sh greet "$greeting"'}
  - {name: logs in, run: 'login "$hub_token"'}
  - {name: is fresh, run: "true", gate: false}
"""
OWN_LEFT_OUT = ("logs in", "is fresh")


class Record:
    """The documents of one image, as JSON text."""

    def __init__(self, manifest=None):
        self.texts, self.manifest = {}, lambda recipe, version: SimpleNamespace(plain=lambda: manifest)

    def write(self, key, document):
        self.texts[key] = files.dump_versioned(document)

    def read(self, key):
        return json.loads(self.texts[key]) if key in self.texts else None


@pytest.fixture
def recipe(project):
    text = "base: {recipe: efa-amzn2}\nvars: {greeting: hello, hub_token: hunter2-hunter2}"
    project.recipe("mine", text, shell="true")
    project.write("recipes/roles/mine/checks/main.yml", OWN)
    project.write("recipes/roles/mine/checks/greet", "echo $1\n")
    return load("mine")


def names(found):
    return {check.name for check in found}


def test_the_gate_gets_the_checks_as_they_were_baked_and_no_secret(project, recipe):
    record, baked = Record(), checks.of(recipe)
    stored.store(record, "mine", "1", baked)
    project.write("recipes/roles/mine/checks/greet", "exit 1\n")
    gate = stored.for_gate(record, "mine", "1")
    assert gate.runnable == [check for check in baked if check.role != "cleanup" and check.name not in OWN_LEFT_OUT]
    assert {"nvidia-smi lists a GPU", "libfabric opens an EFA device", "/dev/gdrdrv exists"} <= names(gate.runnable)
    assert [(result.name, result.status) for result in gate.unavailable] == [("logs in", "untested")]
    contents = [file.content.decode() for check in gate.runnable for file in check.files]
    assert "hunter2" not in "".join([*record.texts.values(), *contents])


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
def test_a_secret_in_a_script_a_file_or_an_item_is_not_stored(project, check, file, is_withheld):
    project.recipe("mine", "os: debian13\nvars: {api_token: 'written-out,second-one'}", shell="true")
    project.write("recipes/roles/mine/checks/main.yml", json.dumps({"checks": [{"name": "own", **check}]}))
    project.write("recipes/roles/mine/checks/file", file)
    record = Record()
    stored.store(record, "mine", "1", checks.of(load("mine")))
    assert ("mine" in {check.role for check in stored.for_gate(record, "mine", "1").runnable}) != is_withheld
    assert "written-out" not in "".join(record.texts.values())


def manifest_without_stored_checks(recipe):
    document = None
    for link in recipe.chain:
        step = plan.Step(link, Pins(), None, None, fingerprint.inputs(link, Pins(), "ami-1", None), None, "")
        document = manifest.opening(step, "1", document, ami_id="ami-1", local=False)
    rows = [{"role": check.role, "name": check.name} for check in checks.of(recipe)]
    return json.loads(json.dumps(document | {"checks": rows}))


def test_an_image_without_stored_checks_is_checked_against_its_own_versions(project, recipe):
    earlier = manifest_without_stored_checks(recipe)
    earlier["checks"] = [row for row in earlier["checks"] if row["name"] != "conda works"]
    project.recipe("efa-amzn2-base", "extends: efa-amzn2-base\ncomponents: {nvidia_driver: {version: 580.95.05}}")
    gate = stored.for_gate(Record(earlier), "mine", "1")
    scripts = "".join(check.script for check in gate.runnable)
    assert "nvidia_driver_version=570.195.03" in scripts and "580.95.05" not in scripts and redact.MASK not in scripts
    assert {"greets", "nvidia-smi lists a GPU"} <= names(gate.runnable) and "conda works" not in names(gate.runnable)
    assert names(gate.unavailable) == {"logs in"}


def test_such_an_image_is_not_held_to_a_role_that_has_changed(project, recipe):
    earlier = manifest_without_stored_checks(recipe)
    project.write("recipes/roles/mine/checks/greet", "exit 1\n")
    gate = stored.for_gate(Record(earlier), "mine", "1")
    assert "greets" in names(gate.unavailable) and "greets" not in names(gate.runnable)


@pytest.mark.parametrize(("gpus", "efas", "excused"), [(8, 4, ()), (0, 1, ("gpu",)), (1, 0, ("efa",))])
def test_on_aws_a_device_that_the_type_has_is_never_excused(gpus, efas, excused):
    assert node_checks.may_lack(False, gpus, efas) == excused
