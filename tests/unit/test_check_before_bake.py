"""Mistakes that would show only after a paid bake, or never, and that `bakery check` names before it."""

import pytest

from bakery.bake import lint
from bakery.checks import load as checks
from bakery.recipe.load import load
from tests.in_process import run, run_json

TASKS = "recipes/roles/r/tasks/main.yml"


def said_by_check(*arguments, code=0):
    [row] = run_json("check", *arguments, code=code)
    return [finding["message"] for finding in row["findings"]]


def test_a_misspelt_suite_is_named_with_its_line(project):
    project.recipe("r", "os: debian13\ngate: {suite: ncl}")
    [message] = said_by_check("r", code=2)
    assert message == "recipes/r.yaml:2: gate.suite: there is no suite 'ncl'. Did you mean 'nccl'?"


@pytest.mark.parametrize("name", ["main.yml", "main.yaml"])
@pytest.mark.parametrize("text", ["", "- name: c", "checks: 5", "checks: [{name: c}]", "checks: [", "check: []"])
def test_a_malformed_checks_file_is_an_error(project, name, text):
    project.write(f"recipes/roles/r/checks/{name}", text)
    project.recipe("r", "os: debian13\nroles: [./roles/r]")
    [finding] = [finding for finding in lint.findings(load("r")) if finding.severity == "error"]
    assert finding.message.startswith(f"recipes/roles/r/checks/{name}")


def test_every_file_of_a_component_may_end_in_yaml(project):
    project.write("components/hello/meta/component.yaml", "description: Greets.")
    project.write("components/hello/meta/argument_specs.yaml", "argument_specs: {main: {options: {hello_word: {}}}}")
    project.write("components/hello/defaults/main.yaml", "hello_word: hi")
    project.write("components/hello/vars/main.yaml", "hello_name: ada")
    project.write("components/hello/tasks/main.yaml", "- ping:")
    project.write("components/hello/checks/main.yaml", "checks: [{name: c, run: echo $hello_word $hello_name}]")
    project.recipe("r", "os: debian13\ncomponents: {hello: {}}")
    [check] = [check for check in checks.of(load("r")) if check.role == "hello"]
    assert "hello_word=hi\nhello_name=ada\n" in check.script


def test_a_variable_that_would_replace_the_kernel_is_an_error_also_in_a_parent(project):
    project.recipe("p", "os: debian13\ncomponents: {efa_driver: {version: 3.1.0}}\nvars: {kernel_release: '6.1'}")
    project.recipe("c", "base: {recipe: p}")
    assert "p: the variable kernel_release would replace what the role kernel finds out." in said_by_check("c", code=2)


@pytest.mark.parametrize(
    "task",
    [
        "set_fact: {port: 1}",
        "ansible.builtin.set_fact: port=1",
        "{command: hostname, register: port}",
        "{debug: {var: port}, vars: {port: 1}}",
        "block: [{set_fact: {port: 1}}]",
    ],
)
def test_a_build_warns_of_a_variable_that_wins_over_a_fact_of_ones_own_role(project, caplog, task):
    project.write(TASKS, f"- ping:\n- {task}")
    project.recipe("r", "os: debian13\nroles: [./roles/r]\nvars: {port: 80}")
    lint.require([load("r")])
    assert f"{TASKS}:2: this task sets port, but the recipe's vars.port wins." in caplog.text


def test_check_warns_of_it_too(project):
    project.write(TASKS.replace(".yml", ".yaml"), "- set_fact: {port: 1}")
    project.recipe("r", "os: debian13\nroles: [./roles/r]\nvars: {port: 80}")
    [message] = said_by_check("r")
    assert "main.yaml:1: this task sets port" in message


@pytest.mark.parametrize(
    "task", ["{set_fact: {port: 1}, when: port is not defined}", "set_fact: {port: '{{ port | default(1) }}'}"]
)
def test_a_fact_that_only_fills_in_for_the_variable_is_no_clash(project, caplog, task):
    project.write(TASKS, f"- {task}")
    project.recipe("r", "os: debian13\nroles: [./roles/r]\nvars: {port: 80}")
    lint.require([load("r")])
    assert caplog.text == ""


def test_a_child_for_another_gpu_than_its_parent_compiled_for_is_an_error(project):
    project.recipe("p", "extends: efa-amzn2023\ntargets: [p4d.24xlarge]")
    project.recipe("c", "base: {recipe: p}\ntargets: [p5.48xlarge]")
    assert "p compiles nccl_tests for sm_80, which does not run on the H100." in said_by_check("c", code=2)


def test_a_child_for_nvswitches_on_a_parent_without_the_fabric_manager_is_an_error(project):
    project.recipe("p", "extends: efa-amzn2023-base\ntargets: [g6.8xlarge]")
    project.recipe("c", "base: {recipe: p}\ntargets: [p5.48xlarge]")
    assert "The targets need fabric_manager, which p lacks." in said_by_check("c", code=2)


@pytest.mark.parametrize("word", ["no", "off", "No", "OFF"])
def test_a_bare_no_stays_text_and_check_says_that_it_counts_as_true(project, word):
    project.recipe("r", f"os: debian13\nvars:\n  allow_root: {word}\n")
    assert load("r").written.vars == {"allow_root": word}
    cause = "vars.allow_root is a bare `no` or `off`, which stays text and so counts as true."
    assert said_by_check("r") == [f"recipes/r.yaml:3: {cause}"]


@pytest.mark.parametrize(
    ("written", "sets", "places"),
    [
        ("vars: {a: 'no', b: false, c: none, d: \"off\"}", [], []),
        ("description: no", [], []),
        ("vars:\n  a:\n    b:\n      - yes\n      - no", [], ["recipes/r.yaml:6: vars.a.b.1"]),
        ("vars:\n  a: &word no\n  b: *word", [], ["recipes/r.yaml:3: vars.a", "recipes/r.yaml:4: vars.b"]),
        ("extends: parts/debug", [], ["recipes/parts/debug.yaml:1: vars.debug"]),
        ("extends: parts/debug\nvars: {other: 1}", [], ["recipes/parts/debug.yaml:1: vars.debug"]),
        ("extends: parts/debug\nvars: {debug: 'off'}", [], []),
        ("extends: parts/debug\nvars: null", [], []),
        ("vars: {a: no}", ["vars.a=false"], []),
        ("", ["vars.a=no"], ["--set vars.a: vars.a"]),
        ("", ["vars={a: [off]}"], ["--set vars: vars.a.0"]),
        ("", ["vars.a='no'"], []),
    ],
)
def test_the_warning_names_the_place_of_each_bare_no_that_is_in_force(project, written, sets, places):
    project.write("recipes/parts/debug.yaml", "vars: {debug: off}")
    project.recipe("r", f"os: debian13\n{written}")
    said = said_by_check("r", *(f"--set={text}" for text in sets))
    assert [message.partition(" is a bare")[0] for message in said] == places


def test_a_build_warns_of_a_bare_no_in_a_parent(project, caplog):
    project.recipe("p", "os: debian13\nvars: {debug: off}")
    project.recipe("c", "base: {recipe: p}")
    lint.require([load("c")])
    assert "recipes/p.yaml:2: vars.debug is a bare" in caplog.text


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("os:\u00a0debian13\ntargets: [c5n.9xlarge]", 1),
        ("os:\u00a0debian13", 1),
        ("os\u00a0: debian13", 1),
        ("description: d\nos:\u00a0debian13\n\n# why\ntargets: []", 2),
        ("os: debian13\nvars:\u00a0\n  a: 1", 2),
        ("os: debian13\nvars:\n  a:\u202f1", 3),
        ("os: debian13\nvars:\n\u00a0\u00a0a: 1", 3),
        ("os: debian13\nvars: {a:\u00a01}", 2),
        ("os: debian13\ntargets:\n  -\u00a0c5n.9xlarge", 3),
    ],
)
def test_a_no_break_space_is_named_with_its_own_line(project, text, line):
    project.recipe("r", text)
    said = run("check", "r", code=2).stdout
    assert f"recipes/r.yaml:{line}: this line has a " in said
    assert "no-break space" in said


def test_a_no_break_space_within_a_value_stays(project):
    project.recipe("r", "os: debian13\ndescription: Note:\u00a010\u00a0GB")
    assert load("r").written.description == "Note:\u00a010\u00a0GB"
