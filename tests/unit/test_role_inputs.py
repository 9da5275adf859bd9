"""Inputs that bakery cannot see get a warning, and references that would fail on the builder are refused."""

import pytest

from bakery.bake import pipeline, role_inputs
from bakery.core import assets
from bakery.core.errors import BadInput
from bakery.recipe.dependencies import scan
from bakery.recipe.load import load
from bakery.recipe.role_order import Role
from tests.in_process import run
from tests.unit.own_roles import APP, COLLECTIONS, META, ROLES, TASKS, app, changed_by, findings, only_finding

__all__ = ["app"]
pytestmark = pytest.mark.usefixtures("app")

OUTSIDE = "- script: ../../../../scripts/x.sh --now"


@pytest.fixture(autouse=True)
def files(app):
    for name in ("files/own", "files/x.sh", "templates/own.j2", "vars/Debian.yml", "tasks/more.yml"):
        app.write(f"{APP}/{name}", "")
    app.write("scripts/x.sh", "")


def write(app, path, text):
    return app.write(path, text.replace("PROJECT", str(app.dir)))


def shows(expression):
    return f'- debug: {{msg: "{{{{ {expression} }}}}"}}'


@pytest.mark.parametrize(
    ("task", "named"),
    [
        (shows("lookup('env', 'APP_VERSION')"), "APP_VERSION"),
        (shows("query('ansible.builtin.env', 'APP_VERSION')"), "APP_VERSION"),
        (shows("q('pipe', 'git describe')"), "`pipe`"),
        (shows("lookup('url', 'https://example.com')"), "`url`"),
        (shows("lookup('password', 'x')"), "`password`"),
        (shows("lookup(which, 'x')"), "a variable names"),
        (shows("lookup('file', 'PROJECT/scripts/x.sh')"), "scripts/x.sh"),
        (shows("lookup('file', '~/' ~ name)"), "~/"),
        (shows("lookup('file', found.stdout)"), "may be a file outside"),
        (shows("lookup('ini', 'key', file='PROJECT/scripts/x.sh')"), "scripts/x.sh"),
        (shows("lookup('first_found', {'files': ['x.sh'], 'paths': ['/srv']})"), "/srv/x.sh"),
        ("- {ping: , when: \"lookup('env', 'CI')\"}", "CI"),
        ("- {ping: , when: \"'/srv/x' is exists\"}", "/srv/x"),
        ("- assert: {that: [\"lookup('env', 'CI')\"]}", "CI"),
        ("- {ping: , with_lines: ls}", "`lines`"),
        ("- {ping: , with_env: [CI]}", "CI"),
        ("- {copy: {src: '{{ item }}', dest: /x}, with_fileglob: ['/srv/*']}", "/srv/*"),
        ("- {command: date, delegate_to: localhost}", "`delegate_to`"),
        ("- {block: [{command: date}], connection: local}", "`connection`"),
        ("- local_action: command date", "`local_action`"),
        ("- copy: {src: PROJECT/scripts/x.sh, dest: /x}", "scripts/x.sh"),
        ("- script: PROJECT/scripts/x.sh --now", "scripts/x.sh on this machine"),
        ("- {template: 'src={{ a }}/x.sh dest=/x', vars: {a: PROJECT/scripts}}", "scripts/x.sh"),
        ("- include_role: {name: '{{ chosen }}'}", "a variable names this role"),
        ("- {copy: {src: '{{ item.value }}'}, with_dict: {a: PROJECT/scripts/x.sh}}", "scripts/x.sh"),
        ("- {copy: 'src={{ item.value }}', loop: '{{ m | dict2items }}', vars: {m: {a: PROJECT/scripts}}}", "scripts"),
        ("- copy: {src: \"{{ big | ternary('own', 'PROJECT/scripts/x.sh') }}\"}", "scripts/x.sh"),
        ("- copy: {src: '{{ found.stdout }}', dest: /x}", "may be a file outside"),
        ("- {copy: , args: '{{ arguments }}'}", "a variable holds the arguments"),
    ],
)
def test_an_input_that_bakery_cannot_see_is_named_with_its_line(app, task, named):
    write(app, TASKS, f"- ping:\n{task}")
    finding = only_finding()
    assert finding.severity == "warning"
    assert finding.message.startswith(f"{TASKS}:2: ")
    assert named in finding.message


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (f"{APP}/defaults/main.yml", "a: 1\nb: {c: ['LOOKUP']}"),
        (f"{APP}/vars/main/more.yaml", "a: |\n  LOOKUP"),
        (f"{APP}/handlers/main.yml", "- shell: |\n    LOOKUP"),
        (f"{APP}/templates/sub/a.conf", "one\nLOOKUP"),
        (f"{APP}/files/rendered", "one\nLOOKUP"),
        (META, "dependencies:\n  - {role: dep, a: 'LOOKUP'}"),
        (f"{ROLES}/dep/tasks/main.yml", "- ping:\n- shell: echo LOOKUP"),
        (f"{COLLECTIONS}/acme/site/roles/motd/defaults/main.yml", "a: 1\nb: 'LOOKUP'"),
    ],
)
def test_it_is_named_in_every_kind_of_file(app, path, text):
    app.write(META, "dependencies: [dep, acme.site.motd]")
    app.write(TASKS, "- template: {src: ../files/rendered, dest: /x}")
    app.write(f"{APP}/files/rendered", "")
    app.write(f"{ROLES}/dep/tasks/main.yml", "- ping:")
    app.write(f"{COLLECTIONS}/acme/site/roles/motd/tasks/main.yml", "- ping:")
    app.write(path, text.replace("LOOKUP", '{{ lookup("env", "CI") }}'))
    assert f"{path.removeprefix('..')}:2: the lookup `env` reads CI" in only_finding().message


@pytest.mark.parametrize(
    ("task", "path"),
    [
        ("- include_tasks: '{{ role_path }}/os/{{ ansible_facts.os_family }}.yml'", "os/Debian.yml"),
        ("- {template: {src: '{{ item }}', dest: /x}, with_fileglob: ['*.j2']}", "files/a.j2"),
    ],
)
def test_it_is_named_in_a_file_that_the_bake_chooses(app, task, path):
    app.write(TASKS, task)
    app.write(f"{APP}/{path}", shows("lookup('env', 'CI')"))
    assert f"{path}:1: the lookup `env` reads CI" in only_finding().message


def test_a_variable_that_may_choose_a_pip_package_is_named_and_a_credential_is_not(app):
    lines = ["--index-url https://${HOST}/simple", "a @ https://${NAME}:${PW}@host/a.whl", "b==${VERSION}"]
    app.write("recipes/requirements.txt", "\n".join(lines))
    app.recipe("r", "os: debian13\ncomponents: {conda: {envs: {e: {requirements: requirements.txt}}}}")
    assert "read ${VERSION} from the environment" in only_finding().message


def test_a_path_in_the_recipes_vars_is_followed(app):
    app.write(TASKS, "- copy: {src: '{{ conf }}', dest: /x}")
    app.write(f"{APP}/defaults/main.yml", "conf: own")
    assert findings() == []
    write(app, "recipes/r.yaml", "os: debian13\nroles: [./roles/app]\nvars: {conf: PROJECT/scripts/x.sh}")
    assert "scripts/x.sh on this machine" in only_finding().message


def test_a_secret_in_the_environment_is_pointed_to_the_recipes_secrets(app):
    app.write(TASKS, shows("lookup('env', 'HF_TOKEN')"))
    assert "`secrets: [HF_TOKEN]`" in only_finding().fix
    assert "`bakery_secrets.HF_TOKEN`" in only_finding().fix


@pytest.mark.parametrize(
    "task",
    [
        shows("lookup('file', 'own')"),
        shows("lookup('file', role_path ~ '/files/own')"),
        shows("lookup('file', [role_path, 'files', name] | path_join)"),
        shows("lookup('template', 'own.j2', template_vars={'a': 1})"),
        shows("lookup('template', name + '.j2')"),
        shows("lookup('vars', 'a') ~ lookup('password', '/dev/null')"),
        "- debug: {msg: \"use lookup('env', 'CI')\"}  # {{ lookup('env', 'CI') }}",
        "- debug: {msg: !unsafe \"{{ lookup('env', 'CI') }}\"}",
        "- {debug: {msg: \"{{ lookup('file', item) }}\"}, with_fileglob: ['*.sh', '{{ role_path }}/files/*']}",
        "- {include_vars: '{{ item }}', with_first_found: ['{{ ansible_os_family }}.yml', default.yml]}",
        "- {include_vars: \"{{ lookup('first_found', p) }}\", vars: {p: {files: ['{{ os }}.yml'], paths: [vars]}}}",
        "- include_tasks: 'setup-{{ ansible_os_family }}.yml'",
        "- {import_tasks: more.yml, with_items: [a]}",
        "- script: x.sh /etc/passwd creates=/x",
        "- {copy: {src: \"{{ item.src | default('own') }}\"}, loop: [{dest: /etc/hosts}]}",
        "- {copy: 'src={{ item.a }} dest=/x', loop: [{a: own}, {a: files/own}, {a: ../templates/}]}",
        "- copy: {src: /etc/only-on-the-builder, dest: /x, remote_src: yes}",
        "- unarchive: src=https://example.com/a.tgz dest=/x remote_src=true",
        "- unarchive: {src: /tmp/a.tgz, dest: /x, copy: no}",
        "- assemble: {src: /etc/parts, dest: /x}",
        "- file: {src: /etc/a, dest: /x, state: link}",
        "- {ping: , delegate_to: '{{ inventory_hostname }}'}",
    ],
)
def test_what_is_the_roles_own_or_the_builders_raises_no_alarm(app, task):
    app.write(TASKS, task)
    assert findings() == []


def test_no_shipped_role_raises_an_alarm_or_has_a_dependency():
    roles = [Role(folder.name, "own", folder) for folder in sorted(assets.ROLES.iterdir())]
    found = scan.of(roles, {})
    assert len(found.roles) > 10
    assert [*found.problems, *role_inputs.problems(found), *found.dependencies] == []


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (OUTSIDE, "../../../../scripts/x.sh, which is outside the role"),
        ("- script: {cmd: '{{ role_path }}/../../../scripts/x.sh'}", "outside the role"),
        ("- copy: {src: '{{ playbook_dir }}/scripts/x.sh', dest: /x}", "outside the role"),
        (shows("lookup('file', '../../../scripts/x.sh')"), "outside the role"),
        ("- copy: src=gone dest=/x", "gone, which the role does not have"),
        ("- bakery_compile: {script: gone.sh, source: /a, installs: [/b]}", "gone.sh, which the role does not have"),
        ("- {template: {src: '{{ item }}.j2', dest: /x}, loop: [own, gone]}", "gone.j2"),
        ("- unarchive: {src: /no/such.tgz, dest: /x}", "no such file"),
        ("- block: [{include_tasks: gone.yml}]", "gone.yml"),
        ("- {import_tasks: gone.yml, when: x}", "gone.yml"),
        ("- include_vars: {file: gone.yml}", "gone.yml"),
        ("- include_role: {name: app, tasks_from: gone}", "gone"),
    ],
)
def test_a_reference_that_would_fail_on_the_builder_is_an_error(app, task, cause):
    app.write(TASKS, "- include_tasks: more.yml")
    app.write(f"{APP}/tasks/more.yml", task)
    finding = only_finding()
    assert finding.severity == "error"
    assert finding.message.startswith(f"{APP}/tasks/more.yml:1: ")
    assert cause in finding.message


def test_a_template_that_includes_one_outside_the_role_is_an_error(app):
    app.write(TASKS, "- template: {src: own.j2, dest: /x}")
    app.write(f"{APP}/templates/own.j2", "{% include '../../../../scripts/x.sh' %}")
    assert only_finding().severity == "error"
    app.write(TASKS, "- template: {src: own.j2, dest: /x, block_start_string: '[%'}")
    assert only_finding().severity == "warning"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (TASKS, f"{OUTSIDE}\n  when: x"),
        (TASKS, f"{OUTSIDE}\n  ignore_errors: true"),
        (TASKS, f"{OUTSIDE}\n  loop: '{{{{ some }}}}'"),
        (TASKS, f"{OUTSIDE} creates=/etc"),
        (TASKS, "- unarchive: {src: gone.tgz, dest: /x, creates: /etc}"),
        (TASKS, f"- {{meta: end_role, when: x}}\n{OUTSIDE}"),
        (TASKS, f"- block:\n  {OUTSIDE}\n  rescue: [{{ping: }}]"),
        (TASKS, "- fetch: {src: /a, dest: /tmp/bakery-fetched, flat: true}\n- copy: src=/tmp/bakery-fetched dest=/b"),
        (TASKS, shows("lookup('file', 'gone', errors='ignore')")),
        (f"{APP}/tasks/unused.yml", OUTSIDE),
        (f"{APP}/handlers/main.yml", OUTSIDE),
    ],
)
def test_a_reference_that_the_bake_may_survive_is_only_a_warning(app, path, text):
    app.write(path, text)
    assert only_finding().severity == "warning"


def test_a_role_may_use_the_files_of_a_sibling_that_the_recipe_lists(app):
    app.write(TASKS, "- copy: {src: ../../other/files/a, dest: /x}")
    app.write("elsewhere/other/files/a", "")
    app.write("elsewhere/other/tasks/main.yml", "- ping:")
    app.recipe("r", "os: debian13\nroles: [./roles/app, ../elsewhere/other]")
    assert findings() == []


def test_a_dependency_may_use_the_files_of_the_role_that_needs_it(app):
    app.write(META, "dependencies: [dep]")
    app.write(f"{ROLES}/dep/tasks/main.yml", "- template: {src: own.j2, dest: /x}")
    assert findings() == []


def test_a_link_in_a_role_is_followed_and_hashed(app):
    (app.dir / APP / "files/linked.sh").symlink_to("../../../../scripts/x.sh")
    app.write(TASKS, "- script: linked.sh")
    assert findings() == []
    assert changed_by(lambda: app.write("scripts/x.sh", "edited")) == ["your role app"]


@pytest.mark.parametrize(("target", "cause"), [("gone", "does not exist"), ("../..", "a folder that it is in")])
def test_a_link_in_a_role_that_cannot_be_followed_is_one_error(app, target, cause):
    (app.dir / APP / "files/link").symlink_to(target)
    assert run("check", "r", code=2).stdout.count(cause) == 1


@pytest.mark.parametrize(
    ("target", "severities"),
    [
        ("../../scripts/x.sh", ["error"]),
        ("PROJECT/scripts/x.sh", ["error"]),
        ("PROJECT/recipes/tree/a", ["error"]),
        ("../tree/a", ["error"]),
        ("/bin/sh", ["warning"]),
        ("../only-on-the-image", ["warning"]),
        ("a", []),
        ("/opt/data/a", []),
        ("../scripts/x.sh", []),
        ("/dev/null", []),
    ],
)
def test_a_link_that_leaves_the_recipes_files_is_refused_unless_it_may_be_meant_for_the_image(app, target, severities):
    app.write("recipes/tree/a", "")
    (app.dir / "recipes/tree/link").symlink_to(target.replace("PROJECT", str(app.dir)))
    app.recipe("r", "os: debian13\nfiles: {./tree: /opt/data, ../scripts: /opt/scripts}")
    assert [finding.severity for finding in findings()] == severities


class Connected(Exception):
    pass


def connect():
    raise Connected


@pytest.mark.parametrize("command", [pipeline.build, pipeline.preview])
def test_build_and_plan_warn_once_before_they_know_whether_an_image_is_reused(app, caplog, command):
    app.write(TASKS, shows("lookup('env', 'APP_VERSION')"))
    app.recipe("child", "base: {recipe: r}")
    with pytest.raises(Connected):
        command(connect, [load("r"), load("child")], pipeline.Options())
    assert caplog.text.count(f"{TASKS}:1: the lookup `env` reads APP_VERSION") == 1


@pytest.mark.parametrize("command", [pipeline.build, pipeline.preview])
def test_build_and_plan_refuse_a_parents_bad_reference_before_the_cloud_is_asked(app, command):
    app.write(TASKS, OUTSIDE)
    app.recipe("child", "base: {recipe: r}")
    with pytest.raises(BadInput, match=f"a link to it, in {APP}/files"):
        command(connect, [load("child")], pipeline.Options())


def test_check_reports_both(app):
    app.write(TASKS, f"{OUTSIDE}\n" + shows("lookup('env', 'APP_VERSION')"))
    report = run("check", "r", code=2).stdout
    assert f"r: error [inputs] {TASKS}:1: `script` reads" in report
    assert f"r: warning [inputs] {TASKS}:2: the lookup `env`" in report


@pytest.mark.parametrize(
    ("task", "severities"),
    [
        (shows("bakery_secrets.OTHER"), ["error"]),
        (shows("bakery_secrets['OTHER'] | b64encode"), ["error"]),
        (shows("bakery_secrets.OTHER if wanted else ''"), ["warning"]),
        (shows("bakery_secrets.LISTED"), []),
        (shows("bakery_secrets.OTHER | default('')"), []),
        (shows("bakery_secrets.OTHER is defined"), []),
        (shows("bakery_secrets.get('OTHER')"), []),
    ],
)
def test_a_secret_that_the_recipe_does_not_list_is_found(app, task, severities):
    app.recipe("r", "os: debian13\nroles: [./roles/app]\nsecrets: [LISTED]")
    app.write(TASKS, task)
    assert [finding.severity for finding in findings() if "OTHER" in finding.fix] == severities
    assert len(findings()) == len(severities)
