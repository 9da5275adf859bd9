"""The playbook under the strategy that keeps a journal. Real Ansible runs it, with this machine as the builder."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from bakery.bake import provenance, role_syntax
from bakery.bake.ami import template, workspace
from bakery.bake.resume import steps
from bakery.bake.resume.journal import Journal
from bakery.core import frozen, settings
from tests.project import BIN
from tests.unit.build_specs import step_of

SECRET = "planted_secret_value_123"
PLAYBOOK_TASKS = ("playbook/tasks/facts.yml", "playbook/tasks/prefetch.yml")


def say(words):
    return {"debug": {"msg": f"SAID {words}"}}


def role(project, name, **parts):
    for part, content in parts.items():
        project.write(f"recipes/roles/{name}/{part}/main.yml", json.dumps(content))


@pytest.fixture
def journal(project):
    return Journal.of(project.home / "lease")


@pytest.fixture
def play(project, journal):
    """Runs the recipe `r` from a step, and gives whether that succeeded and what its tasks said.

    `shipped` has the tasks that take the place of files of the shipped roles.
    """

    def run(first=0, shipped=None):
        step = step_of()
        folder = Path(tempfile.mkdtemp(dir=top))
        facts = provenance.recipe_facts(step, "1", step.base, None, None)
        with frozen.big_files() as big_files:
            workspace.write(folder, step, big_files, facts, settings.load(), template.Launch("", step.base, "r", {}))
        # These would change this machine, or take seconds.
        for tasks in ("roles/prepare/tasks/main.yml", "roles/cleanup/tasks/main.yml", *PLAYBOOK_TASKS):
            (folder / "ansible" / tasks).write_text(json.dumps([say(Path(tasks).parts[-3])]))
        for name, tasks in (shipped or {}).items():
            (folder / "ansible/roles" / name).write_text(json.dumps(tasks))
        journal.request(step.spec, first)
        env = role_syntax.ansible_environment(dict(os.environ), folder)
        env |= journal.variables(env) | {"BAKERY_SECRETS": json.dumps({"HUB": SECRET})}
        argv = [BIN / "ansible-playbook", "-i", "builder,", "-c", "local", "-e", "ansible_become=false"]
        argv += ["-e", "@variables.yml", "bake.yml"]
        done = subprocess.run(argv, cwd=folder / "ansible", env=env, input="", capture_output=True, text=True)
        said = [line.partition("SAID ")[2].rstrip('"}') for line in done.stdout.splitlines() if '"SAID ' in line]
        print(done.stdout, done.stderr)
        return done.returncode == 0, said

    with tempfile.TemporaryDirectory() as top:  # short, since Ansible puts a socket there
        yield run


def test_a_role_that_goes_on_has_all_that_earlier_ones_gave_it(project, journal, play):
    changed = {"changed_when": True}
    project.recipe("r", "os: debian13\nsecrets: [HUB]\nroles: [./roles/early, ./roles/late]")
    role(project, "common", tasks=[say("common")])
    role(project, "inner", tasks=[], defaults={"inner": "i"}, handlers=[say("inner handler") | {"name": "inner"}])
    role(
        project,
        "early",
        meta={"dependencies": ["common"]},
        defaults={"default": "d"},
        vars={"variable": "v"},
        handlers=[say("early handler") | {"name": "early"}, say("flushed handler") | {"name": "flushed"}],
        tasks=[
            say("early") | changed | {"notify": "flushed", "register": "result"},
            {"meta": "flush_handlers"},
            {"include_role": {"name": "inner", "public": True}},
            {"set_fact": {"fact": "{{ '{' ~ '{ text }' ~ '}' }}"}, "notify": ["early", "inner"]} | changed,
            {"include_vars": "more.yml"},
            {"set_fact": {"header": "Bearer {{ bakery_secrets.HUB }}", "place": "{{ role_path }}"}},
            {"set_fact": {"hidden": "{{ 'derived' | upper }}"}, "no_log": True},
        ],
    )
    project.write("recipes/roles/early/vars/more.yml", "{lazy: '{{ default }}!', replaced: early}")
    project.write("recipes/roles/late/vars/more.yml", "{replaced: late}")
    late = {"meta": {"dependencies": ["common"]}, "handlers": [say("late handler") | {"name": "late"}]}
    role(project, "late", **late, tasks=[{"set_fact": {"fact": "spoilt"}, "notify": "late"} | changed, {"fail": {}}])
    succeeded, said = play()
    assert (succeeded, said) == (False, ["prepare", "playbook", "common", "early", "flushed handler"])

    first = steps.keys(step_of().spec).index("own/late")
    assert journal.steps_done() == first
    assert {name for name, _ in journal.withheld(first)} == {"header", "place", "hidden"}
    stored = b"".join(path.read_bytes() for path in journal.folder.iterdir())
    assert b"spoilt" not in stored and SECRET.encode() not in stored and b"DERIVED" not in stored

    shown = "{{ default }} {{ variable }} {{ inner }} {{ fact }} {{ result.changed }} {{ lazy }} {{ replaced }}"
    role(project, "late", **late, tasks=[{"include_vars": "more.yml"}, say(shown)])
    succeeded, said = play(first)
    assert succeeded
    assert said[0] == "d v i {{ text }} True d! late"
    assert sorted(said[1:]) == ["cleanup", "early handler", "inner handler", "late handler"]


@pytest.mark.slow
def test_a_handler_that_failed_runs_again_although_every_role_is_done(project, journal, play):
    project.recipe("r", "os: debian13\nbefore: [./roles/ahead]\nroles: [./roles/own]")
    notifying = {"changed_when": True, "notify": "restart"}
    role(project, "ahead", tasks=[say("ahead") | notifying], handlers=[say("ahead handler") | {"name": "restart"}])
    fixed = project.home / "fixed"
    handler = {"name": "reload", "assert": {"that": f"'{fixed}' is file"}, "changed_when": True, "notify": "after"}
    after = say("after") | {"name": "after"}
    role(project, "own", tasks=[say("own") | notifying | {"notify": "reload"}], handlers=[handler, after])
    assert play() == (False, ["playbook", "ahead", "ahead handler", "prepare", "playbook", "playbook", "own"])
    fixed.touch()
    assert play(journal.steps_done()) == (True, ["after", "cleanup"])


@pytest.mark.slow
def test_work_that_starts_ahead_belongs_to_the_step_of_the_role_that_it_overtakes(project, journal, play):
    project.recipe("r", "os: debian13\ncomponents: {devtools: {}, conda: {}}")
    failing = [{"fail": {}}]
    roles = {
        "conda/tasks/ahead.yml": [say("ahead") | {"register": "early"}],
        "devtools/tasks/main.yml": [say("devtools")],
        "conda/tasks/main.yml": [say("conda after {{ early.msg | lower }}")],
    }
    assert play(0, roles | {"devtools/tasks/main.yml": failing}) == (False, ["prepare", "ahead"])
    assert play(journal.steps_done(), roles | {"conda/tasks/main.yml": failing}) == (False, ["ahead", "devtools"])
    assert play(journal.steps_done(), roles) == (True, ["conda after said ahead", "cleanup"])
