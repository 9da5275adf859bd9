"""What `diff` shows from the stored BuildSpecs: commits, and the text of the user's roles, scripts and files."""

import json

import pytest

from bakery.bake import earlier_inputs, image_diff, provenance, spec_record
from bakery.core import frozen, redact
from bakery.registry.manifest import GitState
from bakery.registry.record import Record
from tests.nccl_logs import log
from tests.scripted import Refused
from tests.unit.build_specs import step_of
from tests.unit.fake_registry import version
from tests.unit.test_qualify import GATE, nodes

__all__ = ["nodes"]

SECRET = "planted-in-a-file"
WEB = """
os: debian13
description: A web server
targets: [p4d.24xlarge]
components: {devtools: {}}
files: {./data: /opt/data}
scripts: [./setup.sh]
env: {FI_PROVIDER: efa}
roles: [./roles/site]
gate: {suite: iperf3}
"""
TASKS = "recipes/roles/site/tasks/main.yml"


class Bakes:
    """Stores what a bake of a recipe would store, with no builder."""

    def __init__(self, registry):
        self.registry = registry
        self.record = Record(registry.cloud)
        self.newest = {}
        self.count = 0

    def add(self, recipe="web", sets=(), git=None, released=False):
        self.count += 1
        step = step_of(recipe, sets)
        parent = self.newest[step.recipe.parent.name] if step.recipe.parent else None
        facts = provenance.recipe_facts(step, version(self.count), step.base, parent, git).plain()
        del facts["recipe"], facts["version"]
        if released:
            facts["inputs"] = earlier_inputs.of(step.recipe, step.spec)
        else:
            spec_record.store(self.record, recipe, version(self.count), step.spec)
        facts["packages"] = {"system": [], "conda": {}, "pip": {}, "python": {}}  # a partial inventory adds a note
        self.registry.add(self.count, recipe, manifest=facts)
        self.newest[recipe] = self.record.manifest(recipe, version(self.count))
        return self.newest[recipe]

    def text(self, old, new, *flags):
        return self.registry.run("diff", old.name, new.name, *flags).out

    def json(self, old, new):
        return self.registry.json("diff", old.name, new.name)

    def diff(self, old, new):
        return image_diff.compare(self.record, old, self.record, new)


@pytest.fixture
def bakes(project, registry):
    project.write("recipes/web.yaml", WEB)
    project.write("recipes/child.yaml", "base: {recipe: web}\ndescription: More\nscripts: [{run: echo child}]\n")
    project.write("recipes/data/app.conf", "host = a\nport = 80\n")
    project.write("recipes/setup.sh", "echo one\n")
    project.write(TASKS, "- command: echo old\n")
    return Bakes(registry)


@pytest.fixture
def edit(bakes, project):
    """Bakes before and after one of the recipe's `files` gets this content."""

    def bake_both(content, name="app.conf"):
        old = bakes.add()
        (project.dir / "recipes/data" / name).write_bytes(content)
        return old, bakes.add()

    return bake_both


def test_a_changed_role_script_and_file_show_as_unified_diffs(bakes, project):
    old = bakes.add()
    project.write(TASKS, "- command: echo new\n")
    project.write("recipes/setup.sh", "echo two\n")
    project.write("recipes/data/app.conf", "host = a\nport = 81\n")
    assert bakes.text(old, bakes.add()).partition("Roles, scripts and files:\n")[2].splitlines() == [
        *("--- /opt/data/app.conf", "+++ /opt/data/app.conf", "@@ -1,2 +1,2 @@"),
        *(" host = a", "-port = 80", "+port = 81"),
        *("--- roles/site/tasks/main.yml", "+++ roles/site/tasks/main.yml", "@@ -1 +1 @@"),
        *("-- command: echo old", "+- command: echo new"),
        *("--- scripts/setup.sh", "+++ scripts/setup.sh", "@@ -1 +1 @@", "-echo one", "+echo two"),
    ]


def test_a_scripts_user_order_and_inline_text_and_the_env_show(bakes):
    old = bakes.add(sets=["scripts=[recipes/setup.sh, {run: echo a}]"])
    new = bakes.add(sets=["scripts=[{run: echo b, user: login}, recipes/setup.sh]", "env.FI_PROVIDER=tcp"])
    text = bakes.text(old, new)
    assert "  ~ env.FI_PROVIDER efa -> tcp\n" in text
    assert "  ~ scripts setup.sh, run-1 -> run-1 (as login), setup.sh\n" in text
    assert "-echo a\n+echo b\n" in text


def test_an_empty_variable_is_not_a_missing_one(bakes):
    text = bakes.text(bakes.add(sets=["vars.hosts=[a]"]), bakes.add(sets=["env.GPUS=''", "vars.hosts=[]"]))
    assert '+ env.GPUS ""' in text
    assert '~ vars.hosts ["a"] -> []' in text


def test_a_masked_variable_that_changed_is_named_beside_other_changes(bakes, project):
    old = bakes.add(sets=[f"vars.db_password={SECRET}-1"])
    project.write("recipes/setup.sh", "echo two\n")
    assert bakes.diff(old, bakes.add(sets=[f"vars.db_password={SECRET}-1"])).notes == []
    text = bakes.text(old, bakes.add(sets=[f"vars.db_password={SECRET}-2"]))
    assert "A masked value of `vars` has changed." in text
    assert SECRET not in text


def test_the_json_has_each_file(bakes, edit):
    patch = "--- /dev/null\n+++ /opt/data/new\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n"
    expected = {"name": "/opt/data/new", "parent": None, "change": "added", "diff": patch, "note": None}
    assert bakes.json(*edit(b"x", "new"))["files"] == [expected]


def test_a_removed_file_a_mode_a_link_and_an_empty_file_show(bakes, project):
    old = bakes.add(sets=["scripts=[]"])
    data = project.dir / "recipes/data"
    (data / "app.conf").unlink()
    (data / "link").symlink_to("/etc/hosts")
    (data / "empty").touch()
    (project.dir / TASKS).chmod(0o755)
    text = bakes.text(old, bakes.add(sets=["scripts=[]"]))
    assert "--- /opt/data/app.conf\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-host = a\n" in text
    assert "/opt/data/link is added: it is a link to /etc/hosts\n" in text
    assert "/opt/data/empty is added: it is empty\n" in text
    assert "roles/site/tasks/main.yml is changed: mode 644 -> 755\n" in text


def test_both_commits_show_with_a_dirty_tree(bakes):
    old = bakes.add(git=GitState(commit="a" * 40, dirty=False))
    new = bakes.add(git=GitState(commit="b" * 40, dirty=True))
    line = f"Commits: {'a' * 40} -> {'b' * 40} (dirty: with uncommitted changes)"
    assert bakes.text(old, new).splitlines()[1:] == [line, "No differences."]
    assert "b" * 40 in bakes.text(old, new, "--format", "markdown")
    assert bakes.json(old, bakes.add())["commits"] == {"from": {"commit": "a" * 40, "dirty": False}, "to": None}


def test_a_change_through_a_parent_shows_once_with_the_parents_text_and_commits(bakes, project):
    bakes.add(git=GitState(commit="a" * 40, dirty=False))
    old = bakes.add("child")
    project.write(TASKS, "- command: echo new\n")
    project.write("recipes/web.yaml", WEB.replace("efa", "tcp").replace("devtools: {}", "devtools: {packages: [jq]}"))
    bakes.add(git=GitState(commit="b" * 40, dirty=False))
    new = bakes.add("child")
    names = [change["name"] for change in bakes.json(old, new)["recipe"]]
    assert names == ["web: components.devtools.packages", "web: env.FI_PROVIDER", "web: your role site"]
    text = bakes.text(old, new)
    assert "+++ web: roles/site/tasks/main.yml\n@@ -1 +1 @@\n-- command: echo old\n+- command: echo new\n" in text
    assert f"Commits of web: {'a' * 40} -> {'b' * 40}\n" in text


def test_a_child_differs_from_its_parent_only_by_what_it_adds(bakes):
    parent = bakes.add()
    child = bakes.add("child")
    digest = child.inputs["script run-1"][:12]
    added = ["Base:", f"  + parent web {version(1)}", "Recipe:", f"  + script run-1 {digest}", "  + scripts run-1"]
    assert bakes.text(parent, child).splitlines()[1:] == added
    assert bakes.text(child, parent).splitlines()[1:] == [line.replace("+", "-") for line in added]


def test_a_child_of_a_newer_parent_shows_that_parents_changes_too(bakes, project):
    old = bakes.add()
    project.write("recipes/setup.sh", "echo two\n")
    bakes.add()
    assert "+++ web: scripts/setup.sh\n@@ -1 +1 @@\n-echo one\n+echo two\n" in bakes.text(old, bakes.add("child"))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (b"a\0b", "binary, or not UTF-8"),
        (b"caf\xe9", "binary, or not UTF-8"),
        (b"x" * (frozen.LARGEST_IN_MEMORY + 1), "too large to show"),
        (f"db_password = {SECRET}".encode(), "its text is withheld, since it may hold a secret"),
    ],
    ids=["nul", "latin-1", "large", "secret"],
)
def test_a_file_without_text_says_why(bakes, edit, content, note):
    assert bakes.text(*edit(content)).endswith(f"files:\n/opt/data/app.conf is changed: {note}\n")


def test_two_long_tables_are_not_compared_line_by_line(bakes, project, edit):
    project.write("recipes/data/app.conf", "1\n2\n" * 3000)
    assert bakes.text(*edit(b"2\n3\n" * 3000)).endswith("is changed: too large to show\n")


def test_a_secret_in_a_script_or_the_env_is_not_shown(bakes, project):
    old = bakes.add()
    project.write("recipes/setup.sh", f"login --password {SECRET}\n")
    new = bakes.add(sets=[f"env.HUB_TOKEN={SECRET}-env"])
    redact._known.clear()  # as on the machine of somebody else
    assert "scripts/setup.sh is changed: its text is withheld" in bakes.text(old, new)
    assert SECRET not in bakes.text(old, new) + json.dumps(bakes.json(old, new))


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_a_secret_that_is_known_only_now_is_masked(bakes, edit, monkeypatch, form):
    pair = edit(f"login {SECRET}\n".encode())
    monkeypatch.setenv("HUB_TOKEN", SECRET)
    assert f"+login {redact.MASK}" in bakes.text(*pair, "--format", form)


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_control_characters_and_markup_stay_text(bakes, project, form):
    old = bakes.add()
    project.write("recipes/data/a\x1bb", "")
    (project.dir / "recipes/data/app.conf").write_bytes("\x1b[2J[bold]é[/]\tb\r\n\u202e\x9b\x0c\n".encode())
    text = bakes.text(old, bakes.add(sets=['vars.note="\\e[31m\\nBase:"']), "--format", form)
    assert "+\\x1b[2J[bold]é[/]\tb\\r\n+\\u202e\\x9b\\x0c\n" in text
    assert "\nBase:" not in text
    assert text.replace("\n", "").replace("\t", "").isprintable()


def test_no_backticks_in_a_file_end_its_block_of_markdown(bakes, edit):
    text = bakes.text(*edit(b"````\n<b>\n"), "--format", "markdown")
    assert "\n`````diff\n" in text
    assert text.endswith("+````\n+<b>\n`````\n")


def test_an_image_of_the_first_release_shows_only_the_roles_that_changed(bakes, project):
    sets = ["scripts=[]", "env=null"]
    old = bakes.add(sets=sets, released=True)
    same = bakes.add(sets=[*sets, "description=Again"])
    assert bakes.text(old, same).splitlines()[1:] == ["Recipe:", "  ~ description A web server -> Again"]
    project.write(TASKS, "- command: echo new\n")
    found = bakes.json(old, bakes.add(sets=sets))
    assert [change["name"] for change in found["recipe"]] == ["your role site"]
    assert found["notes"] == [
        f"The roles and files of {old.name} are compared by digest alone. "
        "It has no stored BuildSpec, as images of bakery 0.1.0 have none."
    ]


def test_a_damaged_spec_is_a_note(bakes, edit, registry):
    old, new = edit(b"other\n")
    registry.scripted.objects[f"images/web/{old.version}/spec.json"] = b"{"
    text = bakes.text(old, new)
    assert "  ~ file /opt/data " in text
    assert "spec.json is damaged" in text


def test_a_spec_that_may_not_be_read_is_a_note(bakes, edit, registry):
    def refuse(_, arguments):
        if arguments["Key"].endswith("spec.json"):
            raise Refused("AccessDenied")

    pair = edit(b"other\n")
    registry.before["GetObject"] = refuse
    assert len(bakes.json(*pair)["notes"]) == 2


def test_a_failed_gate_shows_the_start_of_the_changed_text(nodes, bakes, project, registry):
    project.write("recipes/web.yaml", WEB.replace("{suite: iperf3}", str(GATE)))
    bakes.count = registry.images_added
    registry.run("qualify", bakes.add().name, "--promote")
    project.write("recipes/setup.sh", "export NCCL_PROTO=LL\n" * 500)
    nodes.logs = [log(10)]
    printed = registry.run("qualify", bakes.add().name, code=1).out
    assert "-echo one\n+export NCCL_PROTO=LL\n" in printed
    assert len(printed.splitlines()) < 100


def test_a_brief_diff_is_short_and_says_how_to_see_the_rest(bakes, project):
    old = bakes.add()
    project.write("recipes/data/app.conf", "".join(f"{number} {'x' * 400}\n" for number in range(500)))
    new = bakes.add(sets=[f"vars.v{number}={'y' * 400}" for number in range(100)])
    diff = bakes.diff(old, new)
    for text in (diff.text(brief=True), diff.markdown(brief=True)):
        assert len(text.splitlines()) < 100
        assert max(map(len, text.splitlines())) < 250
        assert text.count(f"more, which `bakery diff {old.name} {new.name}` shows.") == 2
    assert "+499 " in diff.text()
