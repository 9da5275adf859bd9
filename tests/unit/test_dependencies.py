"""The roles, collections and plugins that a user's roles use are found, copied and hashed."""

import json
import os
import subprocess
import sys

import pytest

from bakery.bake import role_syntax
from bakery.checks import load as checks
from bakery.core import assets, frozen
from bakery.recipe.dependencies import builtin, tasks
from bakery.recipe.load import load
from tests.in_process import run
from tests.project import BIN
from tests.unit.build_specs import fingerprint_of, step_of
from tests.unit.own_roles import APP, COLLECTIONS, META, ROLES, TASKS, app, changed_by, findings, only_finding, parts
from tests.unit.test_spec_record import stored
from tests.unit.test_workspace import written

__all__ = ["app"]
pytestmark = pytest.mark.usefixtures("app")

SITE = f"{COLLECTIONS}/acme/site"
FILTER = "class FilterModule:\n    def filters(self):\n        return {'shout': str.upper}\n"


def says(text):
    return f"- debug: {{msg: {text}}}"


def workspace_of(project, step):
    with frozen.big_files() as big_files:
        return written(project, step, big_files) / "ansible"


def play(project, folder, role="own/app"):
    """Run a role of a workspace on this machine, with the real Ansible and the environment of a bake."""
    (folder / "here.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "roles": [role]}]))
    env = role_syntax.ansible_environment(dict(os.environ), project.home)
    env |= {"ANSIBLE_CONFIG": str(folder / "ansible.cfg"), "ANSIBLE_STDOUT_CALLBACK": "default"}
    argv = [BIN / "ansible-playbook", "-i", "localhost,", "-c", "local", "ansible/here.yml"]
    done = subprocess.run(argv, cwd=folder.parent, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (META, "dependencies: [dep]"),
        (META, "dependencies: [{role: dep, when: x}]"),
        (META, "dependencies: [{src: 'https://example.com/x.git,v1,dep'}]"),
        (f"{APP}/meta/main.yaml", "dependencies: [{name: dep}]"),
        (TASKS, "- include_role: name=dep"),
        (TASKS, "- block: [{ping: }]\n  rescue: [{ansible.builtin.import_role: {name: dep}}]"),
        (TASKS, "- {action: include_role, args: {name: dep}}"),
        (f"{APP}/tasks/sub/Debian.yml", "- include_role: {name: dep}"),
        (TASKS, "- {include_role: {name: '{{ item }}'}, loop: [dep]}"),
        (TASKS, "- {include_role: {name: '{{ item }}'}, loop: '{{ all | select }}', vars: {all: [dep]}}"),
        (TASKS, "- include_role: {name: 'de{{ ansible_facts.letter }}'}"),
    ],
)
def test_a_dependency_counts_however_it_is_named(app, path, text):
    app.write(path, text)
    app.write(f"{ROLES}/dep/tasks/main.yml", says("one"))
    assert changed_by(lambda: app.write(f"{ROLES}/dep/tasks/main.yml", says("two"))) == ["dependency dep"]


@pytest.mark.parametrize(
    ("name", "folder", "variable"),
    [
        ("dep", "recipes/roles", None),
        ("dep", "roles", None),
        ("dep", "../elsewhere", "ANSIBLE_ROLES_PATH"),
        ("dep", "../elsewhere/roles", "ANSIBLE_HOME"),
        ("dep", "vendor", None),
        ("../../common/dep", "common", None),
        ("PROJECT/common/dep", "common", None),
        ("~/dep", "../home", None),
    ],
)
def test_a_dependency_counts_wherever_it_lies(app, monkeypatch, name, folder, variable):
    if variable:
        monkeypatch.setenv(variable, str(app.dir.parent / "elsewhere"))
    app.write("ansible.cfg", "[defaults]\nroles_path = vendor")
    app.write(META, f"dependencies: ['{name.replace('PROJECT', str(app.dir))}']")
    app.write(f"{folder}/dep/tasks/main.yml", says("one"))
    assert findings() == []
    assert changed_by(lambda: app.write(f"{folder}/dep/tasks/main.yml", says("two"))) == ["dependency dep"]


def test_dependencies_are_followed_to_their_end_and_round_a_circle(app):
    app.write(META, "dependencies: [first]")
    app.write(f"{ROLES}/first/tasks/main.yml", "- include_role: {name: acme.site.motd}")
    app.write(f"{SITE}/roles/motd/meta/main.yml", "dependencies: [inner]")
    app.write(f"{SITE}/roles/inner/tasks/main.yml", "- include_role: {name: last}")
    app.write(f"{ROLES}/last/tasks/main.yml", "- {include_role: {name: first}, when: false}")
    assert changed_by(lambda: app.write(f"{ROLES}/last/files/new", "")) == ["dependency last"]


def test_what_is_installed_and_not_used_does_not_count(app):
    app.write(TASKS, "- {name: Not acme.other.thing, acme.site.hello: }")
    app.write(f"{SITE}/plugins/modules/hello.py", "")
    app.write(f"{SITE}/meta/runtime.yml", "plugin_routing: {module_utils: {old: {redirect: acme.other.old}}}")
    before = fingerprint_of()
    app.write(f"{COLLECTIONS}/acme/other/plugins/modules/thing.py", "")
    app.write(f"{SITE}/tests/unit/test_hello.py", "")
    app.write(f"{ROLES}/other/tasks/main.yml", "- ping:")
    app.write("../home/.ansible/plugins/filter/loud.py", FILTER)
    assert fingerprint_of() == before


def test_installing_the_same_role_again_bakes_nothing(app):
    app.write(META, "dependencies: [dep]")
    note = app.write(f"{ROLES}/dep/meta/.galaxy_install_info", "install_date: Monday")
    assert changed_by(lambda: note.write_text("install_date: Tuesday")) == []


def test_a_folder_that_is_no_role_is_not_copied(app):
    app.write(TASKS, "- {include_role: {name: '{{ item }}'}, loop: [/], when: x}")
    assert step_of().spec.dependencies == ()


def test_moving_a_dependency_that_is_named_by_its_path_bakes_nothing(app):
    fingerprints = set()
    for folder in ("here", "there"):
        dependency = app.write(f"{folder}/dep/tasks/main.yml", "- ping:").parent.parent
        app.write(META, f"dependencies: [{dependency}]")
        fingerprints.add(fingerprint_of())
    assert len(fingerprints) == 1


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (TASKS, "- community.general.timezone:"),
        (TASKS, "- timezone:"),
        (TASKS, "- ansible.builtin.timezone:"),
        (TASKS, "- action: timezone name=UTC"),
        (TASKS, "- {hello: , collections: [community.general]}"),
        (META, "collections: [community.general]"),
        (TASKS, "- include_role: {name: community.general.motd}"),
        (TASKS, "- {ping: , with_community.general.flattened: [a]}"),
        (TASKS, "- {ping: , with_flattened: [a]}"),
        (TASKS, "- {ping: , when: x is community.general.a_module}"),
        (TASKS, "- {ping: , become_method: doas}"),
        (f"{APP}/defaults/main.yml", "a: \"{{ b | json_query('c') }}\""),
        (f"{APP}/vars/main.yml", "a: \"{{ b | map('json_query', 'c') }}\""),
        (f"{APP}/templates/a.j2", "{{ q('community.general.cartesian', b) }}"),
        (f"{APP}/library/own.py", "from ansible_collections.community.general.plugins.module_utils import x"),
    ],
)
def test_a_collection_counts_however_it_is_used(app, path, text):
    app.write(path, text)
    app.write(f"{COLLECTIONS}/community/general/roles/motd/tasks/main.yml", "- ping:")
    module = f"{COLLECTIONS}/community/general/plugins/modules/hello.py"
    app.write(module, "one")
    assert changed_by(lambda: app.write(module, "two")) == ["collection community.general"]


@pytest.mark.parametrize("folder", ["../named", "../on-the-path", "collections", "recipes/collections"])
def test_a_collection_counts_wherever_it_lies(app, monkeypatch, folder):
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(app.dir / "../named"))
    monkeypatch.setattr(sys, "path", [*sys.path, str(app.dir / "../on-the-path")])
    app.write(TASKS, "- acme.site.hello:")
    module = f"{folder}/ansible_collections/acme/site/plugins/modules/hello.py"
    app.write(module, "one")
    assert changed_by(lambda: app.write(module, "two")) == ["collection acme.site"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("MANIFEST.json", '{"collection_info": {"dependencies": {"acme.base": "*"}}}'),
        ("galaxy.yml", "dependencies: {acme.base: '*'}"),
        ("plugins/module_utils/a.py", "from ansible_collections.acme.base.plugins.module_utils import b"),
        ("plugins/action/hello.py", "self._execute_module('acme.base.b')"),
        ("meta/runtime.yml", "plugin_routing: {modules: {hello: {redirect: acme.base.b}}}"),
    ],
)
def test_the_collections_that_a_collection_needs_count(app, path, text):
    app.write(TASKS, "- acme.site.hello:")
    app.write(f"{SITE}/{path}", text)
    module = f"{COLLECTIONS}/acme/base/plugins/module_utils/b.py"
    app.write(module, "one")
    assert changed_by(lambda: app.write(module, "two")) == ["collection acme.base"]


def test_a_plugin_in_the_users_home_counts_if_a_role_uses_it(app):
    app.write(TASKS, says("'{{ 1 | shout }}'"))
    app.write("../home/.ansible/plugins/filter/loud.py", FILTER)
    assert changed_by(lambda: app.write("../home/.ansible/plugins/filter/loud.py", FILTER * 2)) == ["plugins filter"]


def test_a_file_that_only_another_role_names_counts(app):
    app.write(META, "dependencies: [dep]")
    app.write(TASKS, "- copy: {src: '{{ role_path }}/../dep/checks/probe.sh', dest: /x}")
    app.write("recipes/roles/dep/checks/probe.sh", "one")
    assert changed_by(lambda: app.write("recipes/roles/dep/checks/probe.sh", "two")) == ["dependency dep"]


def test_ansible_runs_the_copies_and_sees_nothing_else_of_this_machine(app, monkeypatch):
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(app.dir / "named"))
    monkeypatch.setenv("ANSIBLE_FILTER_PLUGINS", str(app.home / ".ansible/plugins/filter"))
    monkeypatch.setenv("PYTHONPATH", str(app.dir / "named"))
    # Three roles have the same name.
    app.write(META, f"dependencies: [dep, {app.dir}/one/dep, {{role: '../../two/dep'}}]")
    app.write(
        TASKS,
        """
        - include_role: name=acme.site.motd
        - import_role: {name: "{{ role_path }}/../beside"}
        - debug: {msg: "late filter {{ 'shout' is filter }}, late collection {{ 'acme.late.shout' is filter }}"}
        - {include_role: {name: "{{ 'etal' | reverse }}"}}
        """,
    )
    folders = [f"{ROLES}/dep", "one/dep", "two/dep", "recipes/roles/beside", f"{SITE}/roles/motd"]
    for number, folder in enumerate(folders):
        app.write(f"{folder}/tasks/main.yml", says(f"planned{number}"))
    step = step_of()
    for folder in [*folders, f"{ROLES}/late"]:
        app.write(f"{folder}/tasks/main.yml", says("edited"))
    app.write("../home/.ansible/plugins/filter/loud.py", FILTER)
    for root in (COLLECTIONS, "named/ansible_collections"):
        app.write(f"{root}/acme/late/plugins/filter/loud.py", FILTER)

    output = play(app, workspace_of(app, step))
    assert [number for number in range(5) if f"planned{number}" in output] == [0, 1, 2, 3, 4], output
    assert "edited" not in output
    assert "late filter False, late collection False" in output
    assert "the role 'late' was not found" in output.replace("The role", "the role")


def test_ansible_cfg_leaves_no_search_path_in_the_users_home(app):
    env = {"ANSIBLE_CONFIG": str(assets.ANSIBLE / "ansible.cfg"), "HOME": str(app.home), "LC_ALL": "C.UTF-8"}
    dump = subprocess.run(
        [BIN / "ansible-config", "dump", "--format", "json"], env=env, capture_output=True, check=True
    )
    paths = [str(each["value"]) for each in json.loads(dump.stdout) if isinstance(each.get("value"), list)]
    assert any(str(assets.ANSIBLE / "own") in path for path in paths)
    assert [path for path in paths if "/.ansible/" in path or "/usr/share/" in path] == []


@pytest.mark.parametrize(
    ("path", "text", "remedy"),
    [
        (META, "dependencies: [acme.tool]", "ansible-galaxy role install acme.tool"),
        (TASKS, "- include_role: {name: acme.tool}", "ANSIBLE_ROLES_PATH"),
        (TASKS, "- {import_role: {name: /no/such/role}, when: x}", "Correct the path"),
        (TASKS, "- include_role: {name: acme.site.motd}", "ansible-galaxy collection install acme.site"),
        (TASKS, "- {timezone: {name: UTC}, when: x}", "ansible-galaxy collection install community.general"),
        (TASKS, "- {hello: , collections: [acme.site]}", "ansible-galaxy collection install acme.site"),
        (TASKS, says("'{{ 1 | acme.site.shout }}'"), "ANSIBLE_COLLECTIONS_PATH"),
    ],
)
def test_what_is_not_installed_is_refused_with_how_to_supply_it(app, path, text, remedy):
    app.write(path, text)
    finding = only_finding()
    assert (finding.severity, finding.message.split(": ")[0]) == ("error", f"{path}:1")
    assert remedy in finding.fix


def test_a_module_that_imports_a_missing_collection_is_refused(app):
    app.write(TASKS, "- acme.site.hello:")
    app.write(f"{SITE}/plugins/modules/hello.py", "from ansible_collections.acme.site.plugins.module_utils.a import b")
    app.write(f"{SITE}/plugins/module_utils/a.py", "from ansible_collections.acme.base.plugins.module_utils import b")
    assert only_finding().severity == "error"
    assert "install acme.base" in only_finding().fix


@pytest.mark.parametrize(
    "text",
    [
        "- {include_role: {name: acme.tool}, when: x}",
        "- {include_tasks: suse.yml, when: x}",
        says("'{{ 1 | acme.site.shout if x else 2 }}'"),
    ],
)
def test_what_is_not_installed_and_may_not_be_needed_gets_a_warning(app, text):
    app.write(TASKS, text)
    app.write(f"{APP}/tasks/suse.yml", "- zypper:")
    assert {finding.severity for finding in findings()} == {"warning"}


def test_a_roles_own_module_hides_one_that_has_left_ansible_core(app):
    app.write(TASKS, "- timezone:\n- yum:")
    app.write(f"{APP}/library/timezone.py", "")
    assert findings() == []


def test_an_installed_role_that_hides_the_projects_gets_a_warning(app):
    app.write(META, "dependencies: [dep]")
    app.write(f"{ROLES}/dep/tasks/main.yml", "- ping:")
    app.write("recipes/roles/dep/tasks/main.yml", "- ping:")
    assert ".ansible/roles/dep, and not from recipes/roles/dep" in only_finding().message


def test_links_that_a_published_role_has_for_its_own_tests_are_passed_over(app):
    app.write(META, "dependencies: [dep]")
    role = app.write(f"{ROLES}/dep/tasks/main.yml", "- ping:").parent.parent
    (role / "itself").symlink_to(".")
    (role / "nothing").symlink_to("gone")
    assert findings() == []
    assert "dependency dep" in parts()


def test_check_has_ansible_read_the_dependencies_and_names_their_real_files(app):
    app.write(META, "dependencies: [../../common/dep]")
    app.write("common/dep/meta/main.yml", "dependencies: [../other/last]")
    app.write("common/dep/tasks/main.yml", "- acme.site.hello:\n- cpoy:")
    app.write("other/last/tasks/main.yml", "- ping:")
    app.write(f"{SITE}/plugins/modules/hello.py", "")
    assert " common/dep/tasks/main.yml:2" in run("check", "r", code=2).stdout


@pytest.mark.parametrize(
    ("entry", "is_checked"), [("dep", True), ("{role: dep, when: x}", False), ("{role: dep, vars: {a: 1}}", False)]
)
def test_the_checks_of_a_dependency_run_if_it_is_sure_to_run_as_it_stands(app, entry, is_checked):
    app.write(META, f"dependencies: [{entry}]")
    app.write(f"{ROLES}/dep/tasks/main.yml", "- ping:")
    app.write(f"{ROLES}/dep/checks/main.yml", "checks: [{name: works, run: 'true'}]")
    assert (("dep", "works") in [(check.role, check.name) for check in checks.of(load("r"))]) == is_checked


def test_the_stored_spec_has_a_collections_version_and_one_digest_for_all_its_files(app, scripted):
    app.write(TASKS, "- acme.site.m0:\n- include_role: {name: dep}")
    app.write(f"{ROLES}/dep/tasks/main.yml", "- ping:")
    app.write(f"{SITE}/MANIFEST.json", '{"collection_info": {"version": "1.2.3"}}')
    for number in range(50):
        app.write(f"{SITE}/plugins/modules/m{number}.py", "")
    step = step_of()
    document = stored(scripted, step)
    collection, role = document.spec.dependencies
    assert (collection.name, collection.version) == ("acme.site", "1.2.3")
    assert [file.sha256 for file in collection.files] == [frozen.digest(step.spec.dependencies[0].files)]
    assert role == step.spec.dependencies[1]
    assert str(app.home) not in document.model_dump_json()


def test_finding_them_does_not_import_ansible(app):
    app.write(TASKS, "- timezone:\n" + says("'{{ 1 | to_json }}'"))
    script = "import sys; from bakery.bake import input_lint; from bakery.recipe.load import load;"
    script += "print(len(input_lint.findings(load('r'))), 'ansible' in sys.modules)"
    assert app.python(script).stdout == "1 False\n"


def test_the_keywords_and_redirects_are_those_of_the_installed_ansible():
    import ansible.config
    import yaml
    from ansible.playbook.block import Block
    from ansible.playbook.handler import Handler

    assert {*Handler.fattributes, *Block.fattributes} <= tasks.KEYWORDS
    with open(os.path.join(ansible.config.__path__[0], "ansible_builtin_runtime.yml")) as table:
        routes = yaml.load(table, yaml.CSafeLoader)["plugin_routing"]
    for kind in ("modules", "lookup", "filter", "test", "become"):
        for name in list(routes[kind])[:: 40 if kind == "modules" else 1]:
            assert builtin.redirect(kind, name) == routes[kind][name].get("redirect")


def test_the_bakes_copy_names_a_collections_module_in_full_as_mitogen_needs(project):
    project.write(f"{SITE}/plugins/modules/note.py", "")
    project.write(f"{SITE}/plugins/modules/ping.py", "")
    project.write(f"{SITE}/roles/motd/tasks/main.yml", "- {name: note, note: {note: 1}}\n- action: note a=1\n- copy:")
    project.write(META, "dependencies: [acme.site.motd]\ncollections: [ansible.builtin, acme.site]")
    project.write(TASKS, "- 'note':\n- ping:")
    folder = workspace_of(project, step_of())
    of_collection = (folder / "collections/ansible_collections/acme/site/roles/motd/tasks/main.yml").read_text()
    assert of_collection == "- {name: note, acme.site.note: {note: 1}}\n- action: acme.site.note a=1\n- copy:"
    assert (folder / "own/app/tasks/main.yml").read_text() == "- 'acme.site.note':\n- ping:"
