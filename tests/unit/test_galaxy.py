"""The recipe key `galaxy`, with the real `ansible-galaxy`, git repositories and a Galaxy on loopback.

Each start of `ansible-galaxy` costs half a second, so most of the tests that need it share one lock and are `slow`.
"""

import json
import shutil
import sys

import ansible_mitogen
import pytest

from bakery.bake import fingerprint, plan
from bakery.core import frozen, settings
from bakery.core.errors import BadInput
from bakery.recipe.base_image import BaseImage
from bakery.recipe.load import load
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.pinning import Pinner
from tests.in_process import run, run_json
from tests.standins import galaxy as standin
from tests.standins.galaxy import commit, role_files
from tests.unit.own_roles import COLLECTIONS, META, ROLES, TASKS, app
from tests.unit.test_dependencies import FILTER, play, workspace_of

__all__ = ["app"]

HEAD = "os: debian13\nbase: {ami: ami-0123456789abcdef0}\n"
RECIPE = HEAD + "galaxy: ./requirements.yml\n"
TOKEN = "s3cr3t-Token-of-the-hub"
MODULE = """
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.acme.base.plugins.module_utils.words import WORD

module = AnsibleModule({"path": {}, "prefix": {}})
with open(module.params["path"], "w") as file:
    file.write(module.params["prefix"] + WORD + "\\n")
module.exit_json(changed=True)
"""
SITE = {
    "plugins/modules/note.py": MODULE,
    "plugins/filter/loud.py": FILTER,
    # The short name works only in a role that Ansible knows to be the collection's.
    "roles/motd/tasks/main.yml": "- note: {path: '{{ out }}/motd', prefix: 'motd '}",
}


def words(word):
    return {"plugins/module_utils/words.py": f"WORD = '{word}'"}


@pytest.fixture
def hub(app, monkeypatch):
    """The only Galaxy that the project knows. The project has a cache of its own."""
    monkeypatch.setenv("BAKERY_CACHE", str(app.home / "cache"))
    app.recipe("r", RECIPE + "roles: [./roles/app]")
    with standin.serving() as server:
        monkeypatch.setenv("ANSIBLE_GALAXY_SERVER", f"{server.url}/api/")
        yield server


def wants(project, **lists):
    project.write("recipes/requirements.yml", json.dumps(lists, indent=1))


def lock(*flags, name="r"):
    return run_json("lock", name, *flags)[-1]["moved"]


def pins(name="r"):
    return lockfile.read(lockfile.FILE)[name].galaxy


def versions():
    return {label: pin.version for label, pin in pins().by_label().items()}


def step(name="r"):
    entry = plan.pin(Pinner(settings.load(), None), [load(name)], local=False)[-1]
    entry = plan.PinnedRecipe(entry.recipe, entry.pins, BaseImage("ami-1", "base", "self", "/dev/xvda", 8))
    return plan.draft(entry, None, frozen.Reader())


def refusal(name="r"):
    with pytest.raises(BadInput) as raised:
        step(name)
    return str(raised.value)


def fresh_machine(project):
    shutil.rmtree(project.home / "cache")


def local_role(project, name, word="one", dependencies=()):
    for path, text in role_files(word, dependencies, name).items():
        project.write(f"recipes/vendor/{name}/{path}", text)
    return f"./vendor/{name}"


def checked(code=0):
    return run_json("check", "r", code=code)[0]["findings"]


def test_a_role_from_git_is_pinned_to_its_commit_and_a_fresh_machine_gets_it_after_the_tag_has_moved(app, hub):
    repository = app.home / "ansible-role-clock"
    first = commit(repository, role_files("one"), tag="1.10")
    app.write("recipes/requirements.yml", f"- {{src: 'git+file://{repository}', version: 1.10, name: clock}}")
    app.recipe("r", RECIPE + "roles: [clock]")
    assert lock() == [f"role clock: none -> 1.10 commit {first[:12]} sha256:{pins().roles['clock'].sha256[:12]}"]
    before = step().fingerprint

    commit(repository, role_files("two"), tag="1.10")
    fresh_machine(app)
    assert step().fingerprint == before
    shutil.rmtree(repository)
    assert step().fingerprint == before


def test_a_collection_comes_from_galaxy_with_its_dependency_and_then_from_the_cache(app, hub):
    hub.publish_collection("acme.site", "1.0.0", SITE, {"acme.base": "<2"})
    hub.publish_collection("acme.base", "1.5.0", words("one"))
    hub.publish_collection("acme.base", "2.0.0", words("two"))
    app.write(f"{COLLECTIONS}/acme/base/galaxy.yml", json.dumps(standin.about("acme.base", "1.0.0")))
    wants(app, collections=["acme.site"])
    app.recipe("r", RECIPE + "before: [acme.site.motd]")
    lock()
    assert versions() == {"collection acme.base": "1.5.0", "collection acme.site": "1.0.0"}

    hub.requests.clear()
    spec = step().spec
    assert {each.name: each.version for each in spec.dependencies} == {"acme.base": "1.5.0", "acme.site": "1.0.0"}
    assert (spec.roles[0].name, spec.roles[0].kind) == ("acme.site.motd", "before")
    assert lock() == []
    assert hub.requests == []


def test_the_digest_of_a_role_is_the_same_in_every_release_and_under_every_umask(app, hub):
    wants(app, roles=[local_role(app, "clock")])
    (app.dir / "recipes/vendor/clock/tasks/main.yml").chmod(0o600)
    (app.dir / "recipes/vendor/clock/empty").mkdir()
    lock()
    assert pins().roles["clock"].sha256 == "1c3b16c1d17299562b19953dce6c600b5fe550bd4fe5b46ddd538026a2f0d147"


def test_an_edited_folder_is_refused_until_it_is_locked_again(app, hub):
    wants(app, roles=[local_role(app, "clock"), local_role(app, "other")])
    app.recipe("r", RECIPE + "roles: [clock]")
    lock()
    before = fingerprint.inputs(step().spec)
    local_role(app, "clock", "two")
    assert "the role clock has changed since bakery.lock pinned it" in refusal()
    assert "run `bakery lock`" in refusal()
    assert [move.partition(":")[0] for move in lock()] == ["role clock"]
    assert fingerprint.changed(before, fingerprint.inputs(step().spec)) == ["your role clock"]


def test_a_project_can_lie_inside_the_role_that_it_bakes(app, hub):
    app.write("tasks/main.yml", "- ping:")
    wants(app, roles=[{"src": "../", "name": "this"}])
    lock()
    assert lock() == []


def test_a_users_role_gets_the_pinned_dependency_and_not_this_machines(app, hub):
    wants(app, roles=[local_role(app, "acme.tool", "pinned")])
    app.write(f"{ROLES}/acme.tool/tasks/main.yml", "- debug: {msg: installed}")
    app.write(META, "dependencies: [acme.tool]")
    [dependency] = step().spec.dependencies
    assert any(b"echo pinned" in (file.content or b"") for file in dependency.files)


def test_what_only_this_machine_has_gets_a_warning(app, hub, caplog):
    wants(app, roles=[])
    app.write(f"{ROLES}/acme.tool/tasks/main.yml", "- acme.site.note:")
    app.write(f"{COLLECTIONS}/acme/site/plugins/modules/note.py", "")
    app.write(META, "dependencies: [acme.tool]")
    step()
    assert "the role acme.tool is taken from" in caplog.text
    assert "the collection acme.site is taken from" in caplog.text


def test_a_child_uses_its_parents_pins_and_a_fragment_gives_its_own_file(app, hub):
    wants(app, roles=[local_role(app, "clock"), local_role(app, "unused")])
    app.write("recipes/parts/common.yaml", "galaxy: ../requirements.yml")
    app.recipe("r", HEAD + "extends: parts/common")
    app.recipe("kid", "base: {recipe: r}\nroles: [clock]")
    lock(name="kid")
    assert list(lockfile.read(lockfile.FILE)) == ["r"]
    assert run_json("recipes", "r")["galaxy"] == "requirements.yml"
    assert "galaxy" not in run_json("recipes", "kid")

    before = step("r").fingerprint, step("kid").fingerprint
    local_role(app, "unused", "two")
    lock(name="kid")
    assert (step("r").fingerprint, step("kid").fingerprint) == before
    local_role(app, "clock", "two")
    lock(name="kid")
    assert (step("r").fingerprint == before[0], step("kid").fingerprint == before[1]) == (True, False)


@pytest.mark.parametrize("text", ["- src: ./vendor/clock", "roles: [./vendor/clock]"])
def test_the_files_of_galaxy_and_conda_beside_the_recipes_are_no_recipes(app, hub, text):
    local_role(app, "clock")
    app.write("recipes/requirements.yml", text)
    app.write("recipes/ml.yml", "dependencies: [python]")
    app.write("recipes/parts/common.yaml", "galaxy: ../requirements.yml")
    app.write("recipes/ml.yaml", HEAD + "extends: parts/common\ncomponents: {conda: {envs: {ml: {file: ./ml.yml}}}}")
    app.recipe("r", HEAD)
    assert [row["recipe"] for row in run_json("check", "--all")] == ["ml", "r"]
    assert "requirements" not in run("recipes").stdout


def test_a_recipe_that_names_itself_or_is_broken_is_still_checked(app, hub):
    app.recipe("r", HEAD + "galaxy: ./r.yaml")
    app.recipe("torn", "extends: nothing")
    assert [row["recipe"] for row in run_json("check", "--all", code=2)] == ["r", "torn"]


def test_a_folder_of_settings_does_not_hide_the_role_of_its_name(app, hub):
    wants(app, roles=[local_role(app, "nginx")])
    app.write("recipes/nginx/site.conf", "listen 80;")
    app.recipe("r", RECIPE + "files: {./nginx: /etc/nginx}\nroles: [nginx]")
    assert [role.name for role in step().spec.roles if role.kind == "own"] == ["nginx"]


def test_a_childs_own_file_comes_before_its_parents(app, hub):
    wants(app, roles=[local_role(app, "clock")])
    app.write("recipes/kid.yml.in", f"- {{name: clock, src: {local_role(app, 'newer', 'two')}}}")
    app.recipe("kid", "base: {recipe: r}\ngalaxy: ./kid.yml.in\nroles: [clock]")
    [role] = [role for role in step("kid").spec.roles if role.kind == "own"]
    assert any(b"echo two" in (file.content or b"") for file in role.files)


def test_a_name_that_nothing_installs_is_refused_by_lock_and_by_a_build(app, hub):
    wants(app, roles=[local_role(app, "acme.clock")])
    app.recipe("r", RECIPE + "roles: [acme.clok]")
    assert "Did you mean 'acme.clock'?" in run("lock", "r", code=2).stderr
    assert not lockfile.FILE.exists()
    app.recipe("r", RECIPE + "roles: [acme.site.motd]")
    assert "Add acme.site to that file's `collections`." in refusal()
    app.recipe("r", HEAD + "roles: [acme.clock]")
    assert "`galaxy: ./requirements.yml`" in refusal()


@pytest.mark.parametrize(
    ("task", "advice"),
    [
        ("- timezone: {name: Etc/UTC}", "List community.general under `collections`"),
        ("- include_role: {name: acme.site.motd}", "List acme.site under `collections`"),
        ("- include_role: {name: acme.tool}", "List acme.tool under `roles`"),
    ],
)
def test_what_is_missing_is_refused_with_the_advice_to_use_galaxy(app, hub, task, advice):
    wants(app, roles=[])
    app.write(TASKS, task)
    assert advice in refusal()
    app.recipe("r", HEAD + "roles: [./roles/app]")
    [finding] = checked(code=2)
    assert advice in finding["fix"] and "`galaxy: ./requirements.yml`" in finding["fix"]


def test_before_the_first_lock_check_and_recipes_need_no_network(app, hub):
    wants(app, roles=["acme.tool"], collections=["acme.site"])
    app.write(TASKS, "- acme.site.note:\n- include_role: {name: acme.tool}")
    app.recipe("r", RECIPE + "before: [acme.site.motd]\nroles: [acme.tool, ./roles/app]")
    [finding] = checked()
    assert (finding["severity"], finding["fix"]) == ("warning", "Run `bakery lock r`.")
    assert run_json("recipes", "r")["roles"] == ["acme.tool", "app"]
    assert hub.requests == []


def test_a_plan_that_cannot_fetch_is_provisional_and_a_rendering_is_refused(app, hub, caplog):
    wants(app, roles=[{"src": f"git+file://{app.home}/gone.git", "name": "clock"}])
    app.recipe("r", RECIPE + "roles: [clock]")
    [entry] = plan.pin(Pinner(settings.load(), None, lenient=True), [load("r")], local=False)
    assert "galaxy is not pinned" in caplog.text
    entry = plan.PinnedRecipe(entry.recipe, entry.pins, BaseImage("ami-1", "base", "self", "/dev/xvda", 8))
    assert plan.draft(entry, None, frozen.Reader()).summary()["provisional"]
    assert "cannot fetch the role clock" in run("render", "r", "--out", "out", code=1).stderr


def test_a_damaged_cache_is_mended_or_refused_and_never_baked(app, hub, caplog):
    wants(app, roles=[local_role(app, "clock")])
    app.recipe("r", RECIPE + "roles: [clock]")
    lock()
    before = step().fingerprint
    [cached] = (app.home / "cache/galaxy").glob("*/clock/tasks/main.yml")
    cached.write_text("- ping:")
    assert step().fingerprint == before

    cached.write_text("- ping:")
    shutil.rmtree(app.dir / "recipes/vendor")
    assert "vendor/clock does not exist" in refusal()
    assert "copy of the role clock is damaged" in caplog.text


@pytest.fixture
def everything(app, hub):
    """Roles and collections from each kind of source, some only as dependencies."""
    home = app.home
    commit(home / "deep.git", role_files("one", name="deep"))
    commit(home / "clock.git", role_files("one", ["acme.facts"], "clock"), tag="v1.0")
    hub.publish_role("acme.ntp", "1.9", role_files("old", name="ntp"))
    hub.publish_role("acme.ntp", "1.10", role_files("one", [{"src": f"git+file://{home}/deep.git"}], "ntp"))
    hub.publish_role("acme.facts", "1.0", role_files("one", name="facts"))
    hub.pages["/web.tar.gz"] = standin.archive(role_files("one", name="web"))
    (app.dir / "recipes/disk.tar.gz").write_bytes(standin.archive(role_files("one", name="disk"), "disk/"))

    def source(name, dependencies=None):
        return {"galaxy.yml": json.dumps(standin.about(name, "1.0.0", dependencies)), "README.md": "one"}

    hub.publish_collection("acme.base", "1.0.0", words("one"))
    hub.pages["/acme-web-1.0.0.tar.gz"] = standin.collection_archive("acme.web", "1.0.0", {"README.md": "one"})
    commit(home / "inner.git", source("acme.inner"))
    needs = {"acme.base": ">=1.0.0", f"git+file://{home}/inner.git": "main"}
    commit(home / "site.git", SITE | source("acme.site", needs), tag="v1.0")
    for name, text in source("acme.here", {"acme.site": "*"}).items():
        app.write(f"recipes/here/{name}", text)
    wants(
        app,
        roles=[
            "acme.ntp",
            {"src": f"{home}/clock.git", "scm": "git", "version": "v1.0"},
            {"src": f"{hub.url}/web.tar.gz"},
            {"src": "./disk.tar.gz"},
        ],
        collections=[
            {"name": f"file://{home}/site.git", "type": "git", "version": "v1.0"},
            f"{hub.url}/acme-web-1.0.0.tar.gz",
            {"source": "./here", "type": "dir"},
        ],
    )
    app.write(META, "dependencies: [clock, web, disk]")
    app.write(TASKS, "- acme.site.note: {path: '{{ out }}/app', prefix: \"{{ 'app ' | acme.site.shout }}\"}")
    app.recipe("r", RECIPE + "before: [acme.ntp]\nroles: [acme.site.motd, ./roles/app]")
    lock()


@pytest.mark.slow
@pytest.mark.usefixtures("everything")
def test_every_kind_of_source_runs_in_ansible_with_mitogen(app):
    assert versions() == {
        "role acme.ntp": "1.10",
        "role acme.facts": "1.0",
        "role clock": "v1.0",
        "role deep": "",
        "role disk": "",
        "role web": "",
        **{f"collection acme.{name}": "1.0.0" for name in ("base", "here", "inner", "site", "web")},
    }
    assert checked() == []
    out = app.home / "out"
    out.mkdir()
    given = {"out": str(out), "ansible_python_interpreter": sys.executable}
    folder = workspace_of(app, step())
    config = folder / "ansible.cfg"
    strategy = f"strategy = mitogen_linear\nstrategy_plugins = {ansible_mitogen.__path__[0]}/plugins/strategy"
    config.write_text(config.read_text().replace("strategy_plugins = plugins/strategy", strategy))
    for role in ("acme.ntp", "acme.site.motd", "app"):
        said = play(app, folder, {"role": f"own/{role}", "vars": given})
        assert "failed=0" in said, said
    written = {path.name: path.read_text().strip() for path in out.iterdir()}
    of_roles = dict.fromkeys(["ntp", "deep", "clock", "facts", "web", "disk"], "one")
    assert written == of_roles | {"motd": "motd one", "app": "APP one"}


@pytest.mark.slow
@pytest.mark.usefixtures("everything")
def test_new_releases_move_nothing_until_an_update_which_names_them(app, hub):
    before = step().fingerprint, lockfile.FILE.read_text()
    hub.publish_role("acme.facts", "2.0", role_files("two", name="facts"))
    hub.publish_collection("acme.base", "1.1.0", words("two"))
    commit(app.home / "deep.git", role_files("two", name="deep"))
    commit(app.home / "inner.git", {"README.md": "two"})
    commit(app.home / "clock.git", {"README.md": "two"}, tag="v1.1")
    fresh_machine(app)
    assert lock() == []
    assert (step().fingerprint, lockfile.FILE.read_text()) == before

    rows = {f"{row['kind']} {row['name']}": row for row in run_json("outdated", "r") if row["newest"]}
    found = {(label, row["current"], row["newest"]) for label, row in rows.items()}
    assert {("role clock", "v1.0", "v1.1"), ("role acme.facts", "1.0", "2.0")} < found
    moved = {"role acme.facts", "role deep", "collection acme.base", "collection acme.inner"}
    assert rows.keys() == moved | {"role clock"}
    assert {label for label, row in rows.items() if row["update"]} == moved
    assert {move.partition(":")[0] for move in lock("--update")} == moved
    assert versions()["collection acme.base"] == "1.1.0"


@pytest.mark.slow
@pytest.mark.usefixtures("everything")
def test_a_fresh_machine_refuses_whatever_was_replaced(app, hub):
    def refused_after(replace):
        kept = dict(hub.pages)
        replace()
        fresh_machine(app)
        message = refusal()
        hub.pages = kept
        assert "`bakery lock --update`" in message
        return message

    other = standin.archive(role_files("other"), "top/")
    assert "role web has changed" in refused_after(lambda: hub.pages.update({"/web.tar.gz": other}))
    assert "acme.ntp has changed" in refused_after(lambda: hub.pages.update({"/files/acme.ntp-1.10.tar.gz": other}))
    assert "acme.base has changed" in refused_after(lambda: hub.publish_collection("acme.base", "1.0.0", words("x")))

    def rewrite_history(repository):
        shutil.rmtree(repository / ".git")
        commit(repository, {"README.md": "other"}, tag="v1.0")

    assert "no longer has what bakery.lock pins" in refused_after(lambda: rewrite_history(app.home / "site.git"))
    assert "no longer has what bakery.lock pins" in refused_after(lambda: rewrite_history(app.home / "clock.git"))
    (app.dir / "recipes/disk.tar.gz").write_bytes(other)
    moved = {move.partition(":")[0] for move in lock("--update")}
    assert moved == {"role clock", "role disk", "collection acme.site"}


@pytest.mark.slow
def test_an_edit_of_the_file_moves_only_what_it_must(app, hub):
    hub.publish_collection("acme.site", "1.0.0", SITE, {"acme.base": "*"})
    hub.publish_collection("acme.base", "1.0.0", words("one"))
    hub.publish_role("acme.ntp", "1.0", role_files("one"))
    wants(app, roles=["acme.ntp"], collections=["acme.site"])
    lock()
    hub.publish_collection("acme.site", "1.1.0", SITE, {"acme.base": "*"})
    hub.publish_collection("acme.base", "2.0.0", words("two"))
    hub.publish_collection("acme.more", "1.0.0", {}, {"acme.base": "*"})
    hub.publish_collection("acme.more", "2.0.0", {}, {"acme.base": ">=2.0.0"})
    hub.publish_role("acme.ntp", "2.0", role_files("two"))

    def moved_by(*collections):
        wants(app, roles=["acme.ntp"], collections=collections)
        return [move.partition(":")[0].removeprefix("collection ") for move in lock()]

    assert moved_by("acme.site", {"name": "acme.more", "version": "<2.0.0"}) == ["acme.more"]
    assert moved_by("acme.site", {"name": "acme.more", "version": "2.0.0"}) == ["acme.base", "acme.more"]
    assert moved_by("acme.base") == ["acme.more", "acme.site"]
    assert versions() == {"role acme.ntp": "1.0", "collection acme.base": "2.0.0"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"roles": ["acme.gone"]}, "acme.gone was not found"),
        ({"collections": [{"name": "acme.site", "version": ">=3"}]}, "acme.site:>=3"),
    ],
)
def test_what_galaxy_lacks_is_bad_input_with_its_line(app, hub, lists, cause):
    hub.publish_collection("acme.site", "1.0.0", SITE)
    wants(app, **lists)
    assert "recipes/requirements.yml:3: " in (message := refusal())
    assert cause in message
    assert "--pre" not in message


@pytest.mark.slow
def test_a_role_without_meta_and_a_dependency_that_galaxy_lacks_get_their_own_remedies(app, hub):
    commit(app.home / "bare.git", {"tasks/main.yml": "- ping:"})
    wants(app, roles=[f"{app.home}/bare.git"])
    assert "Add a meta/main.yml" in refusal()
    wants(app, roles=[local_role(app, "clock", dependencies=["acme.common"])])
    assert "List it in that file with its `src`" in refusal()
    wants(app, roles=["./vendor/clock", local_role(app, "acme.common")])
    assert len(lock()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("written", [TOKEN, "${HUB_TOKEN}"])
def test_a_token_in_an_address_is_sent_and_reaches_no_lock_message_or_cache(app, hub, written, monkeypatch):
    app.env |= {"BAKERY_CACHE": str(app.home / "cache"), "HUB_TOKEN": TOKEN, "ANSIBLE_GALAXY_SERVER": hub.url}
    hub.token = TOKEN
    private = hub.url.replace("//", f"//deploy:{written}@")
    hub.pages["/web.tar.gz"] = standin.archive(role_files("one"))
    hub.publish_collection("acme.site", "1.0.0", SITE)
    commit(app.home / "clock", role_files("one"))
    standin.git(app.home / "clock", "update-server-info")
    for path in filter(lambda path: path.is_file(), (app.home / "clock/.git").rglob("*")):  # git's plain HTTP
        hub.pages[f"/clock.git/{path.relative_to(app.home / 'clock/.git')}"] = path.read_bytes()
    roles = [{"src": f"{private}/web.tar.gz?access={written}"}, {"src": f"git+{private}/clock.git"}]
    wants(app, roles=roles, collections=[{"name": "acme.site", "source": f"{private}/api/"}])

    said = [app.run("lock", "r")]
    fresh_machine(app)
    said.append(app.run("lock", "r"))
    assert said[-1].stdout.strip() == "r: nothing moved"
    assert set(versions()) == {"role web", "role clock", "collection acme.site"}
    hub.token = "another"
    for lists in ({"roles": roles[:1]}, {"roles": roles[1:]}):
        wants(app, **lists)
        said.append(app.run("lock", "r", "--update", code=1))
    assert TOKEN not in str(said)
    kept = [lockfile.FILE, *filter(lambda path: path.is_file(), app.home.rglob("*"))]
    assert [path for path in kept if TOKEN.encode() in path.read_bytes()] == []
