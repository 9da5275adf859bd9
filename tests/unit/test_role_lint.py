"""What `check` finds in the tasks of a user's roles. Real Ansible checks their syntax."""

import pytest

from tests.in_process import run
from tests.own_component import TASKS, write_hello

MAIN = "components/hello/tasks/main.yml"


@pytest.fixture(autouse=True)
def recipe(project):
    write_hello(project)
    project.write("recipes/roles/proxy/tasks/main.yml", "- ansible.builtin.ping:")
    project.write("recipes/roles/proxy/meta/main.yml", "dependencies: [prepare]")
    project.recipe("r", "os: debian13\nbefore: [./roles/proxy]\ncomponents: {hello: {version: 1}}")


def test_sound_roles_have_no_finding(project):
    more = """
- {ansible.builtin.command: "true", register: hello_versions}
- ansible.builtin.debug: {msg: "{{ hello_versions }} {{ hello_greetings | default('') }}"}
- ansible.builtin.command: !unsafe docker ps --format {{.ID}}
"""
    project.write(MAIN, TASKS + more)
    assert run("check", "r").stdout == "r: ok\n"


@pytest.mark.parametrize(
    ("path", "text", "place", "cause"),
    [
        (MAIN, "- ansible.builtin.ping:\n- ansible.builtin.cpoy: {dest: /x}", f"{MAIN}:2", "cpoy"),
        ("recipes/roles/proxy/tasks/main.yml", "- name: x\n\tping:", "recipes/roles/proxy/tasks/main.yml:2", "tab"),
    ],
    ids=["a misspelt module", "a tab in a before role"],
)
def test_a_role_that_ansible_cannot_read_is_an_error_with_its_line(project, path, text, place, cause):
    project.write(path, text)
    report = run("check", "r", code=2).stdout
    assert f" {place}:" in report
    assert cause in report


def test_tasks_in_utf_16_are_refused_since_ansible_cannot_read_them(project):
    (project.dir / MAIN).write_bytes(TASKS.encode("utf-16"))
    assert f"{MAIN}:1: this is UTF-16" in run("check", "r", code=2).stdout


def test_wrong_templates_and_files_that_never_run_get_warnings(project):
    project.write(MAIN, """- debug: {msg: "{{ hello_greeting }"}\n- debug: {msg: "{{ hello_greting }}"}""")
    project.write("components/hello/checks/hello.yml", "checks: []")
    report = run("check", "r").stdout
    assert f"{MAIN}:1: this template does not parse" in report
    assert f"{MAIN}:2: there is no variable hello_greting. Did you mean hello_greeting?" in report
    assert "components/hello/checks/hello.yml is not run" in report


def test_a_secret_in_the_line_that_ansible_quotes_is_masked(project):
    project.write(MAIN, "- cpoy: {content: open-sesame}")
    assert "cpoy: {content: [redacted]}" in run("check", "r", "--set", "vars.hub_token=open-sesame", code=2).stdout
