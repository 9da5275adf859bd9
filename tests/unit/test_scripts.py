"""The key `scripts`: its entries, its place in the BuildSpec, and what `check` finds in a script."""

import codecs

import pytest

from bakery.bake import earlier_inputs, input_lint, playbook, shebang, spec_record
from bakery.core.errors import BadInput
from bakery.recipe.load import load
from bakery.registry.record import Record
from tests.unit.build_specs import fingerprint_of, step_of
from tests.unit.own_roles import changed_by

CLEAN = "#!/bin/bash\necho 'é {{ x }}' \"${HOME}\"\n"
RECIPE = "os: debian13\nscripts:\n  - ./setup.sh\n  - {run: echo two, user: login}\n"


@pytest.fixture
def script(project):
    project.recipe("r", RECIPE)
    return project.write("recipes/setup.sh", CLEAN)


def test_each_script_is_a_step_between_the_files_and_the_roles(project, script):
    project.recipe("r", f"{RECIPE}  - ./setup.sh\nfiles: {{./setup.sh: /opt/}}\nenv: {{A: b}}", shell="true")
    variables = playbook.variables(step_of().spec)
    steps = [(step.get("script", step["role"]), step.get("user")) for step in variables["bakery_component_steps"]]
    assert steps[-5:] == [
        ("roles/recipe_files", None),
        ("roles/recipe_env", None),
        ("setup.sh", "root"),
        ("run-1", "admin"),
        ("setup.sh-2", "root"),
    ]
    assert variables["bakery_own_steps"][-1]["role"] == "own/r"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
    ],
    ids=["CRLF", "BOM", "UTF-16", "no final newline"],
)
def test_a_script_is_the_same_however_it_was_saved(script, saved):
    clean = fingerprint_of()
    script.write_bytes(saved)
    script.chmod(0o755)
    assert fingerprint_of() == clean
    assert playbook.files(step_of().spec)["scripts/setup.sh"] == CLEAN.encode()


def test_a_plan_names_the_script_whose_text_user_or_place_changed(project, script):
    assert changed_by(lambda: script.write_text("true")) == ["script setup.sh"]
    assert changed_by(lambda: project.recipe("r", RECIPE.replace("login", "root"))) == ["script run-1"]
    swapped = "os: debian13\nscripts: [{run: echo two}, ./setup.sh]"
    assert changed_by(lambda: project.recipe("r", swapped)) == ["order of scripts"]


def test_a_path_is_relative_to_the_file_or_command_line_that_gives_it(project, script):
    shared = project.write("recipes/common/shared.sh", "true")
    project.write("recipes/common/base.yaml", "os: debian13\nscripts: [{file: ./shared.sh, user: Login}]")
    project.recipe("r", "extends: common/base")
    assert [(each.file, each.user) for each in load("r").written.scripts] == [(shared, "login")]
    assert [each.file for each in load("r", ["scripts=[recipes/setup.sh]"]).written.scripts] == [script]


def test_a_child_does_not_run_its_parents_scripts_and_its_manifest_lacks_the_keys(project, script):
    project.recipe("child", "base: {recipe: r}")
    assert step_of("child").spec.scripts == ()
    assert not {"scripts", "env"} & load("child").resolved().keys()


@pytest.mark.parametrize(
    ("text", "mode", "is_kept"),
    [(CLEAN, 0o644, True), (CLEAN, 0o600, False), ("export API_TOKEN=abc123def456\n", 0o644, False)],
)
def test_the_record_keeps_a_scripts_text_unless_it_may_be_secret(registry, script, text, mode, is_kept):
    script.write_text(text)
    script.chmod(mode)
    spec_record.store(Record(registry.cloud), "r", "1", step_of().spec)
    stored = spec_record.load(Record(registry.cloud), "r", "1").spec.scripts[0]
    assert (stored.name, stored.file.content) == ("setup.sh", text.encode() if is_kept else None)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("scripts: [apt-get install tree]", "r.yaml:2: .* does not exist.\n.*write `run: ...`"),
        ("scripts: [.]", "is a folder"),
        ("scripts: ./setup.sh", "expected a list"),
        ("scripts: [{user: login}]", "either `file` or `run`"),
        ("scripts: [{run: a, file: ./setup.sh}]", "either `file` or `run`"),
        ("scripts: [{run: a, user: ubuntu}]", "'root' or 'login'"),
        ("scripts: [{inline: [a]}]", "goes under `run`"),
        ("scripts: [{run: a, become: true}]", "`user: login`"),
        ("shell: echo", "go under `scripts`"),
        ("provisioners: []", "`files`, `scripts` and `roles`"),
        ("environment: {A: b}", "go under `env`"),
    ],
)
def test_a_wrong_entry_or_a_key_of_packers_leads_to_the_right_one(project, script, keys, words):
    project.recipe("r", f"os: debian13\n{keys}")
    with pytest.raises(BadInput, match=words):
        load("r")


@pytest.mark.parametrize(
    ("content", "severity", "words"),
    [
        (b"true\nif true; then\n  echo (\nfi\n", "error", "recipes/setup.sh:3: syntax error"),
        (b"echo 'open\ntrue\n", "error", "recipes/setup.sh:1: unexpected EOF"),
        (b"cat <<EOF\n  EOF\n", "warning", "here-document at line 1"),
        (b"true\n# caf\xe9\n", "error", "setup.sh:2: this is not UTF-8"),
        ("true".encode("utf-16-le"), "error", "holds the character NUL"),
        (b'source "$(dirname "$0")/lib.sh"', "error", "setup.sh:1: lib.sh lies beside the script here"),
        (b'HERE=$(cd "${BASH_SOURCE%/*}"; pwd)\n. "${HERE}/lib.sh"', "error", "setup.sh:2: lib.sh lies beside"),
        (b"bash ./lib.sh", "warning", "lib.sh lies beside"),
        (b"sudo apt-get update\necho x >>~/.bashrc", "warning", "setup.sh:2: ~/ will be root's"),
        (b'sudo usermod -aG docker "${USER}"', "warning", "setup.sh:1: ${USER} will be root's"),
        (b"true\nsudo reboot", "warning", "setup.sh:2: a script cannot reboot"),
    ],
)
def test_check_finds_what_would_stop_a_script(project, script, content, severity, words):
    project.write("recipes/lib.sh", "")
    script.write_bytes(content)
    [finding] = input_lint.findings(load("r"))
    assert finding.severity == severity and words in finding.message


@pytest.mark.parametrize(
    "text", ["#!/usr/bin/env python3\nprint((1))", "shopt -s extglob\nrm !(a)", ". /opt/lib.sh  # é\n# . ./lib.sh"]
)
def test_check_passes_a_sound_script(project, script, text):
    project.write("recipes/lib.sh", "")
    script.write_text(text)
    assert input_lint.findings(load("r")) == []


@pytest.mark.parametrize("user", ["root", "login"])
def test_a_script_whose_user_is_given_may_use_sudo_and_its_home(project, user):
    project.recipe("r", f"os: debian13\nscripts: [{{run: sudo ls ~/, user: {user}}}]")
    assert input_lint.findings(load("r")) == []


def test_a_syntax_error_in_run_names_the_script(project):
    project.recipe("r", 'os: debian13\nscripts: [{name: tune, run: "true\\nfi"}]')
    [finding] = input_lint.findings(load("r"))
    assert finding.message.startswith("the script tune:2: syntax error")


def test_a_role_that_reaches_for_the_repositorys_script_is_pointed_to_scripts(project):
    project.write("scripts/10-limits.sh", "true")
    project.write("recipes/roles/app/tasks/main.yml", "- script: ../../../scripts/10-limits.sh")
    project.recipe("r", "os: debian13\nroles: [./roles/app]")
    [finding] = input_lint.findings(load("r"))
    assert finding.severity == "error" and "under the recipe's `scripts`" in finding.fix


@pytest.mark.parametrize(
    ("first_line", "interpreter"),
    [
        ("echo", ["bash"]),
        ("#!/bin/sh -", ["bash"]),
        ("#! /bin/bash -eux", ["bash", "-eux"]),
        ("#!/usr/bin/env -S bash -o pipefail", ["bash", "-o", "pipefail"]),
        ("#!/usr/bin/env python3", ["/usr/bin/env", "python3"]),
    ],
)
def test_the_first_line_chooses_the_program(first_line, interpreter):
    assert shebang.interpreter(f"{first_line}\ntrue\n") == interpreter


def test_scripts_and_env_are_changes_since_an_image_of_a_release_without_them(project, script):
    project.recipe("r", f"{RECIPE}env: {{A: b}}")
    assert {"script setup.sh", "script run-1", "env"} < earlier_inputs.of(load("r"), step_of().spec).keys()
