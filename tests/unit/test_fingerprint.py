"""Which edits move the fingerprint, and which do not."""

import json
import re
import shutil

import pytest

from bakery.bake import fingerprint
from bakery.core import assets
from bakery.recipe.lock.lockfile import ArchivePin, EnvironmentPin, Pins
from tests.unit.build_specs import fingerprint_of, step_of

RECIPE = """\
os: debian13
components: {devtools: {}}
files: {./data: /opt/data}
before: [./roles/first]
roles: [./roles/mine]
vars: {a: 1, b: 2}
"""
TASKS = """\
- name: Write the greeting
  copy: {dest: /etc/greeting, content: "{{ greeting }}", force: yes}
- shell: |
    # kept by the script
    echo one
"""
ROLE = "recipes/roles/mine"
BIG = "x" * 300_000


@pytest.fixture(autouse=True)
def recipe(project):
    project.write("recipes/r.yaml", RECIPE)
    project.write("recipes/data/one.txt", "one")
    project.write("recipes/roles/first/tasks/main.yml", "- ping:\n")
    project.write(f"{ROLE}/tasks/main.yml", TASKS)
    project.write(f"{ROLE}/defaults/main.yml", "greeting: hello\n")


def changed_parts(before, after):
    return fingerprint.changed(fingerprint.inputs(before.spec), fingerprint.inputs(after.spec))


def archive_pin(name, digit):
    return Pins(archives={name: ArchivePin(source="anywhere", sha256=digit * 64)})


@pytest.mark.parametrize(
    "change",
    ["builder.instance_type=m7i.large", "builder.spot=true", "builder.tmpfs_gib=8", "tags.a=b", "description=x"],
)
def test_it_ignores_keys_that_do_not_shape_the_image(change):
    assert fingerprint_of(sets=[change]) == fingerprint_of()


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ("builder.disk_gib=61", "disk"),
        ("builder.disk_type=io2", "disk"),
        ("vars.a=2", "vars"),
        ("arch=arm64", "system"),
        ("os=debian12", "system"),
        ("targets=[p5.48xlarge]", "targets"),
        ("components.devtools.packages=[jq]", "component devtools"),
    ],
)
def test_a_changed_key_moves_one_named_part(change, part):
    assert changed_parts(step_of(), step_of(sets=[change])) == [part]


def test_it_follows_a_removed_component():
    assert fingerprint_of(sets=["components.devtools=null"]) != fingerprint_of()


def test_it_follows_the_base():
    assert fingerprint_of(base="ami-2") != fingerprint_of()


def test_it_follows_the_kms_key():
    assert fingerprint_of(key="alias/k") != fingerprint_of()


def test_it_follows_pinned_packages():
    def with_version(version):
        pin = EnvironmentPin(request="", conda=(f"conda-forge/noarch/a-{version}-0.conda sha256:{'0' * 64}",))
        return step_of(sets=["components.conda={}"], pins=Pins(environments={"conda": pin}))

    assert changed_parts(with_version(1), with_version(2)) == ["packages of conda"]


def test_it_follows_variables_that_are_derived_from_the_catalog(project):
    sets = ["targets=[p5.48xlarge, p9.48xlarge]", "components.nccl_tests.version=2.19.6"]
    before = step_of(sets=sets)
    project.write("catalog.yaml", "instance_types: {p9.48xlarge: {gpu: B200, gpus: 8, efas: 8}}")
    assert changed_parts(before, step_of(sets=sets)) == ["component nccl_tests", "targets"]


@pytest.mark.parametrize("url", ["https://example.com/a.tar.gz?X-Amz-Signature=two", "https://example.org/b.tar.gz"])
def test_it_ignores_the_address_of_a_download(url):
    def from_address(address):
        component = json.dumps({"version": "2.19.6", "url": address, "sha256": "1" * 64})
        return fingerprint_of(sets=[f"components.nccl_tests={component}"], pins=archive_pin("nccl_tests", "1"))

    assert from_address(url) == from_address("https://example.com/a.tar.gz?X-Amz-Signature=one")


def test_it_follows_the_checksum_of_a_download():
    sets = ["components.nccl_tests.version=2.19.6"]
    before = step_of(sets=sets, pins=archive_pin("nccl_tests", "1"))
    assert changed_parts(before, step_of(sets=sets, pins=archive_pin("nccl_tests", "2"))) == ["archive nccl_tests"]


def test_it_ignores_the_recipes_comments_and_key_order(project):
    before = fingerprint_of()
    lines = RECIPE.replace("a: 1, b: 2", "b: 2, a: 1").splitlines()
    project.write("recipes/r.yaml", "\n".join(["# words", *reversed(lines)]))
    assert fingerprint_of() == before


def test_it_follows_the_order_inside_a_variable_since_a_role_may_loop_over_it():
    assert fingerprint_of(sets=["vars.c={x: 1, y: 2}"]) != fingerprint_of(sets=["vars.c={y: 2, x: 1}"])


def test_the_order_of_targets_counts_only_where_a_users_role_could_read_it(project):
    project.write("recipes/plain.yaml", "os: debian13")
    one, other = ["targets=[p5.48xlarge, p4d.24xlarge]"], ["targets=[p4d.24xlarge, p5.48xlarge]"]
    assert fingerprint_of("plain", one) == fingerprint_of("plain", other)
    assert fingerprint_of("r", one) != fingerprint_of("r", other)


def test_it_ignores_the_umask(project):
    before = fingerprint_of()
    (project.dir / "recipes/data/one.txt").chmod(0o664)
    assert fingerprint_of() == before


def test_it_ignores_the_projects_place(project, tmp_path):
    moved = shutil.copytree(project.dir, tmp_path / "else where")
    assert fingerprint_of(str(moved / "recipes/r.yaml")) == fingerprint_of()


def test_it_follows_the_order_of_roles(project):
    before = step_of()
    swapped = RECIPE.replace("before: [./roles/first]", "").replace("[./roles/mine]", "[./roles/first, ./roles/mine]")
    project.write("recipes/r.yaml", swapped)
    assert changed_parts(before, step_of()) == ["order of your roles"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tasks/main.yml", f"---\n# a comment\n\n{TASKS}\n\n# another\n"),
        ("tasks/main.yml", TASKS.replace('"{{ greeting }}"', "'{{ greeting }}'").replace("\n", "\r\n")),
        ("defaults/main.yml", '{"greeting": "hello"}  # as JSON'),
        ("checks/main.yml", "checks: [{name: new, run: 'true'}]"),
        ("README.md", "# Mine"),
        (".DS_Store", "x"),
        ("tasks/main.yml~", TASKS),
    ],
)
def test_it_ignores_harmless_edits_of_a_role(project, name, text):
    before = fingerprint_of()
    project.write(f"{ROLE}/{name}", text)
    assert fingerprint_of() == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("tasks/main.yml", TASKS, TASKS.replace("kept by", "changed in")),
        ("tasks/main.yml", TASKS, TASKS.replace("force: yes", "force: 'yes'")),
        ("tasks/main.yml", TASKS, TASKS.replace("content: ", "content: !unsafe ")),
        ("tasks/main.yml", "- [ # not YAML", "- [ # still not YAML"),
        ("defaults/main.yml", "order: {a: 1, b: 2}", "order: {b: 2, a: 1}"),
        ("defaults/main.yml", "a: &x 1\nb: &y 2\nc: *x", "a: &x 1\nb: &y 2\nc: *y"),
        ("templates/app.yml", "a: 1", "a: 1 # a comment"),
        ("files/app.yml", "a: 1", "a: 1\n\n"),
        ("files/README.md", "one", "two"),
        ("files/checks/main.yml", "one", "two"),
        ("files/big", BIG, BIG + "y"),
        ("library/module.py", "# one", "# two"),
    ],
    ids=lambda value: value[:20],
)
def test_it_follows_edits_of_a_role_that_can_reach_the_image(project, name, old, new):
    project.write(f"{ROLE}/{name}", old)
    before = step_of()
    project.write(f"{ROLE}/{name}", new)
    assert changed_parts(before, step_of()) == ["your role mine"]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("README.md", "README.md"),
        ("checks/probe.sh", "checks/probe.sh"),
        ("checks", "checks/main.yml"),
        ("{{ role_path }}/checks/", "checks/main.yml"),
        ("{{ role_path ~ '/defaults/main.yml' }}", "defaults/main.yml"),
        ("../vars/app.yml", "vars/app.yml"),
        ("app.yml", "tasks/app.yml"),
        ("{{ role_path }}", "README.md"),
        ("{{ role_path }}/{{ item }}", "defaults/main.yml"),
    ],
)
def test_a_file_that_a_role_copies_counts_byte_for_byte_wherever_it_lies(project, source, name):
    project.write(f"{ROLE}/tasks/main.yml", json.dumps([{"copy": {"src": source, "dest": "/opt/x"}}]))
    project.write(f"{ROLE}/{name}", "a: 1\n")
    before = fingerprint_of()
    project.write(f"{ROLE}/{name}", "a: 1\n# a comment\n")
    assert fingerprint_of() != before


def test_a_file_that_a_template_looks_up_counts_byte_for_byte(project):
    project.write(f"{ROLE}/templates/motd.j2", "{{ lookup('file', 'README.md') }}")
    project.write(f"{ROLE}/README.md", "one")
    before = fingerprint_of()
    project.write(f"{ROLE}/README.md", "two")
    assert fingerprint_of() != before


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ({"include_vars": "{{ role_path }}/checks/versions.yml"}, "checks/versions.yml"),
        ({"ansible.builtin.import_tasks": "../molecule/prepare.yml"}, "molecule/prepare.yml"),
        ({"include_tasks": "{{ role_path }}/{{ item }}"}, "checks/more.yml"),
        ({"copy": {"src": "license-{{ stage }}.txt", "dest": "/opt/x"}}, "license-test.txt"),
        ({"copy": {"src": "{{ notice }}", "dest": "/opt/x"}}, "README.md"),
    ],
)
def test_it_follows_a_check_or_document_that_the_role_includes_or_a_variable_names(project, task, name):
    project.write(f"{ROLE}/tasks/main.yml", json.dumps([task]))
    project.write(f"{ROLE}/{name}", "a: 1\n")
    before = fingerprint_of(sets=["vars.notice=README.md"])
    project.write(f"{ROLE}/{name}", "a: 2\n")
    assert fingerprint_of(sets=["vars.notice=README.md"]) != before


def test_roles_get_every_variable_that_the_docs_promise():
    table = (assets.ANSIBLE.parent / "docs/recipes.md").read_text().partition("## Variables")[2].partition("## ")[0]
    promised = set(re.findall(r"`(bakery_\w+)`", table)) - {"bakery_build"}  # which the playbook sets
    assert promised == step_of(sets=["env.A=b", "upgrade=all"]).spec.variables.derived.keys()


def test_it_ignores_comments_in_an_included_task_file(project):
    project.write(f"{ROLE}/tasks/main.yml", "- ansible.builtin.include_tasks: more.yml")
    project.write(f"{ROLE}/tasks/more.yml", TASKS)
    before = fingerprint_of()
    project.write(f"{ROLE}/tasks/more.yml", f"# a comment\n{TASKS}")
    assert fingerprint_of() == before


@pytest.mark.parametrize("role", sorted(assets.ROLES.iterdir()), ids=lambda role: role.name)
def test_no_comment_in_a_shipped_roles_yaml_or_checks_moves_it(project, role):
    shutil.rmtree(project.dir / ROLE)
    shutil.copytree(role, project.dir / ROLE)
    before = fingerprint_of()
    for path in (project.dir / ROLE).rglob("*.yml"):
        if path.parent.name not in ("files", "templates"):
            path.write_text(path.read_text() + "# a comment\n")
    assert fingerprint_of() == before


@pytest.mark.parametrize("name", ["recipes/data/one.txt", f"{ROLE}/tasks/main.yml"])
@pytest.mark.parametrize(
    "edit", [lambda path: path.chmod(0o755), lambda path: path.rename(path.with_name("other"))], ids=["mode", "name"]
)
def test_it_follows_the_modes_and_names_of_files(project, name, edit):
    before = fingerprint_of()
    edit(project.dir / name)
    assert fingerprint_of() != before


def test_it_follows_every_byte_of_the_recipes_files(project):
    before = step_of()
    project.write("recipes/data/one.txt", "one\n")
    assert changed_parts(before, step_of()) == ["file /opt/data"]


def test_it_follows_a_users_component(project):
    project.write("components/hello/meta/component.yml", "description: Greets.")
    project.write("components/hello/tasks/main.yml", "- ping:")
    before = step_of(sets=["components.hello={}"])
    project.write("components/hello/tasks/main.yml", TASKS)
    assert changed_parts(before, step_of(sets=["components.hello={}"])) == ["role hello"]
