"""The recipe key `secrets`, and secrets in the addresses of pip packages."""

import base64
import json
import subprocess
import sys
import tarfile

import pytest

from bakery.bake import builder_inputs, fingerprint, job, secret_inputs, spec_record
from bakery.core import assets, frozen, redact, trees
from bakery.core.errors import BadInput
from bakery.core.spellings import Spellings
from bakery.recipe.load import load
from bakery.recipe.lock import addresses
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins
from bakery.registry.record import Record
from tests.in_process import run, run_json
from tests.unit.build_specs import fingerprint_of, step_of

VALUE = "open/sesame+0001"
HASH = " --hash=sha256:" + "0" * 64
COMMIT = "c" * 40


@pytest.fixture
def recipe(project, monkeypatch):
    monkeypatch.setenv("HUB", VALUE)
    project.recipe("r", "os: debian13\nsecrets: [HUB]")


def prepared():
    with frozen.big_files() as big_files:
        return job.prepare(step_of(), big_files)


def searched_for(name="r"):
    recipe = load(name)
    return "".join(check.script for check in secret_inputs.checks(recipe, secret_inputs.require(recipe), "python3"))


def test_a_secrets_value_is_not_in_the_fingerprint(recipe, monkeypatch):
    before = fingerprint_of()
    monkeypatch.setenv("HUB", "another-value")
    assert fingerprint_of() == before
    monkeypatch.delenv("HUB")
    assert fingerprint_of() == before


def test_a_secrets_name_is_in_the_fingerprint(recipe):
    assert fingerprint_of() != fingerprint_of(sets=["secrets=[]"])


def test_a_declared_secret_is_masked_whatever_its_name(recipe):
    load("r")
    assert redact.text(f"it is {VALUE}") == "it is [redacted]"


def test_the_resolved_recipe_names_its_secrets(recipe):
    assert run_json("recipes", "r")["secrets"] == ["HUB"]


def test_a_bake_gets_the_secret_and_a_search_for_it_that_is_never_stored(recipe):
    ready = prepared()
    assert ready.secrets == {"HUB": VALUE}
    assert VALUE not in repr(ready)
    assert [check.on_gate for check in ready.checks if "sesame" in check.script] == [False]


@pytest.mark.parametrize("value", [None, ""])
def test_a_missing_secret_is_refused_by_name(recipe, monkeypatch, value):
    monkeypatch.delenv("HUB")
    if value is not None:
        monkeypatch.setenv("HUB", value)
    with pytest.raises(BadInput, match="The bake of r needs HUB from the environment, which is not set"):
        prepared()


def test_check_needs_no_secret(recipe, monkeypatch):
    monkeypatch.delenv("HUB")
    assert run_json("check", "r") == [{"recipe": "r", "findings": []}]


def test_a_secret_that_is_too_short_to_mask_is_refused(recipe, monkeypatch):
    monkeypatch.setenv("HUB", "ci")
    with pytest.raises(BadInput, match="too few to be masked"):
        prepared()


def test_a_workflow_passes_secrets_as_one_object(recipe, monkeypatch):
    monkeypatch.delenv("HUB")
    monkeypatch.setenv("BAKERY_SECRETS", json.dumps({"HUB": VALUE, "OF_ANOTHER_RECIPE": "other-value"}))
    assert prepared().secrets == {"HUB": VALUE}


def test_a_malformed_object_is_refused_without_being_shown(recipe, monkeypatch):
    monkeypatch.delenv("HUB")
    monkeypatch.setenv("BAKERY_SECRETS", f"HUB={VALUE}")
    error = run("recipes", "r", code=2).stderr
    assert "BAKERY_SECRETS is not a JSON object" in error
    assert VALUE not in error


@pytest.mark.parametrize("written", [f"[HUB={VALUE}]", f"{{HUB: {VALUE}}}", f"[{{HUB: {VALUE}}}]", "[$HUB]"])
def test_a_value_in_place_of_a_name_is_refused_without_being_shown(project, written):
    project.recipe("r", f"os: debian13\nsecrets: {written}")
    error = run("recipes", "r", code=2).stderr
    assert "r.yaml:2: secrets" in error
    assert VALUE not in error


def test_a_masked_variable_is_searched_for_too_unless_it_is_an_ordinary_word_or_waived(project):
    project.recipe("r", "os: debian13\nvars: {pkg_token: token0001, db_password: postgres}")
    project.recipe("meant", "extends: r\nwaive: [secret-vars]")
    assert "token0001" in searched_for()
    assert "postgres" not in searched_for()
    assert searched_for("meant") == ""


@pytest.mark.parametrize("value", ["models/llama/weights.bin", "/etc/apt/keyrings/docker.asc", "us-east-1"])
def test_the_name_of_a_thing_is_not_searched_for_whatever_its_variable_is_called(project, value):
    project.recipe("r", f"os: debian13\nvars: {{signing_key: {value}}}")
    assert searched_for() == ""


def test_the_key_inside_a_secret_of_json_is_searched_for_by_itself(recipe, monkeypatch):
    monkeypatch.setenv("HUB", json.dumps({"type": "service_account", "private_key": "inner0001"}))
    assert "a part of the secret HUB" in searched_for()


def test_a_password_that_would_break_its_address_is_refused_without_being_shown(project, monkeypatch):
    project.write("recipes/req.txt", "--extra-index-url https://ci:${A}@host/simple\nmine")
    project.recipe("r", "os: debian13\ncomponents: {conda: {envs: {e: {requirements: req.txt}}}}")
    monkeypatch.setenv("A", "left/right")
    with pytest.raises(BadInput, match="The value of A has a `/`"):
        secret_inputs.require(load("r"))


def test_a_variable_of_the_requirements_reaches_the_bake_and_only_a_secret_one_is_searched_for(project, monkeypatch):
    project.write("recipes/req.txt", "--extra-index-url https://ci:${A}@${HOST}/simple\nmine")
    project.recipe("r", "os: debian13\ncomponents: {conda: {envs: {e: {requirements: req.txt}}}}")
    monkeypatch.setenv("A", "token0001")
    monkeypatch.setenv("HOST", "packages.example.invalid")
    assert secret_inputs.require(load("r")).keys() == {"A", "HOST"}
    assert "token0001" in searched_for()
    assert "example" not in searched_for()


class TestTheSearchOfTheDisk:
    @staticmethod
    def search(folder, value=VALUE):
        spellings = Spellings(value)
        given = json.dumps([{"name": "HUB", "hints": spellings.hints, "pattern": spellings.pattern}])
        argv = [sys.executable, assets.ANSIBLE / "boot_test/find_values.py", folder]
        return subprocess.run(argv, input=given, capture_output=True, text=True)

    @pytest.mark.parametrize("length", [58, 86, 114, 400])
    def test_it_finds_wrapped_base64(self, tmp_path, length):
        value = "".join(map(str, range(200)))[:length]
        (tmp_path / "file").write_bytes(base64.encodebytes(value.encode()))
        assert self.search(tmp_path, value).returncode == 1

    def test_it_finds_lines_that_were_made_a_comment(self, tmp_path):
        (tmp_path / "file").write_text("#\n# first-line\n# second-line\n#\n")
        assert self.search(tmp_path, "first-line\nsecond-line").returncode == 1

    def test_it_passes_without_the_secret(self, tmp_path):
        (tmp_path / "near").write_text("open sesame")
        assert self.search(tmp_path).returncode == 0

    @pytest.mark.parametrize(
        "content",
        [VALUE.encode(), b"url = https://ci:open%2Fsesame%2B0001@host", bytes((1 << 22) - 5) + VALUE.encode()],
        ids=["plain", "escaped", "across two blocks of a binary file"],
    )
    def test_it_names_the_file_and_not_the_value(self, tmp_path, content):
        (tmp_path / "deep").mkdir()
        (tmp_path / "deep/file").write_bytes(content)
        done = self.search(tmp_path)
        assert (done.returncode, done.stderr) == (1, f"{tmp_path}/deep/file holds HUB\n")

    def test_it_finds_several_lines_that_were_indented(self, tmp_path):
        (tmp_path / "file").write_text("key: |\n  first-ä\n  second\n")
        assert self.search(tmp_path, "first-ä\nsecond").returncode == 1


@pytest.mark.parametrize(
    ("written", "solved", "locked"),
    [
        ("p @ http://ci:${T}@h/p.whl", "http://ci:tok0001@h/p.whl", "http://ci:${T}@h/p.whl"),
        ("p[x]@http://ci:${T}@h/p.whl ; os_name == 'posix'", "http://h/p.whl", "http://ci:${T}@h/p.whl"),
        ("http://h:80/${T}/p+1.whl?a=${T}", "http://h/tok0001/p%2B1.whl?a=tok0001", "http://h:80/${T}/p+1.whl?a=${T}"),
        (
            "git+https://${T}@h/p.git@main#egg=p",
            f"git+https://h/p.git@{COMMIT}",
            f"git+https://${{T}}@h/p.git@{COMMIT}",
        ),
        ("p @ git+ssh://git@h/p.git", f"git+ssh://git@h/p.git@{COMMIT}", f"git+ssh://git@h/p.git@{COMMIT}"),
        ("p @ http://ci:written@h/p.whl", "http://ci:written@h/p.whl", "http://[redacted]@h/p.whl"),
    ],
)
def test_the_lock_keeps_an_address_without_its_secret(written, solved, locked):
    assert addresses.for_lock(f"p @ {solved}{HASH}", ["other", written], {"T": "tok0001"}) == f"p @ {locked}{HASH}"


def test_a_secret_address_that_the_requirements_do_not_name_is_refused():
    with pytest.raises(BadInput, match="holds a secret that the lock must not"):
        addresses.for_lock(f"p @ http://ci:hunter2@h/p.whl{HASH}", ["depends-on-p"], {})


def test_the_builder_gets_a_written_out_password_back():
    pin = f"p @ http://[redacted]@h/p.whl{HASH}"
    assert addresses.for_builder(pin, ["p @ http://ci:written@h/p.whl"]) == f"p @ http://ci:written@h/p.whl{HASH}"


def step_with_password(project, password):
    project.write("recipes/requirements.txt", f"p @ http://ci:{password}@h/p.whl\n")
    project.recipe("r", "os: debian13\ncomponents: {conda: {envs: {e: {requirements: requirements.txt}}}}")
    pin = EnvironmentPin(request="", conda=(), pip=(f"p @ http://[redacted]@h/p.whl{HASH}",))
    return step_of(pins=Pins(environments={"envs/e": pin}))


def test_a_written_out_password_reaches_pip_but_not_the_record(project, scripted):
    spec = step_with_password(project, "written-out").spec
    with frozen.big_files() as big_files:
        builder_inputs.write(project.dir / "inputs.tar", spec, big_files, "{}")
    with tarfile.open(project.dir / "inputs.tar") as inputs:
        assert b"ci:written-out@h" in inputs.extractfile("bakery/packages/envs/e.pip").read()
    record = Record(scripted.cloud)
    spec_record.store(record, "r", "1", spec)
    assert spec_record.load(record, "r", "1").spec.environments["envs/e"].pip[0].startswith("p @ http://[redacted]@h")


def test_a_written_out_password_is_not_in_the_fingerprint(project):
    assert step_with_password(project, "the-first").fingerprint == step_with_password(project, "second").fingerprint


def test_a_password_in_vars_is_hashed_slowly_and_with_a_salt(project):
    project.recipe("r", "os: debian13\nvars: {db_password: hunter2}")
    digest = fingerprint.inputs(step_of().spec)["vars"]
    assert digest != trees.digest_of_data({"db_password": json.dumps("hunter2")})
    assert digest != fingerprint.inputs(step_of(base="ami-2").spec)["vars"]
    assert digest == fingerprint.inputs(step_of().spec)["vars"]
    assert digest != fingerprint.inputs(step_of(sets=["vars.db_password=hunter3"]).spec)["vars"]
