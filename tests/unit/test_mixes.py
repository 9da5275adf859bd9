"""The changes between two images, and the mixes of them."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bakery.bake import mixes
from bakery.bake.mixes.blend import merged_order
from bakery.core import redact
from tests import own_component
from tests.unit.fake_registry import HOME
from tests.unit.mixed_images import Bakes, assert_same, names

SECRET = "planted-Secret-1234"
GPU = {"targets": ["p4d.24xlarge"]}


@pytest.fixture
def bake(registry):
    return Bakes(registry)


@pytest.fixture
def recipe(project):
    def write(name="r", **keys):
        project.write(f"recipes/{name}.yaml", json.dumps(keys if "base" in keys else {"os": "debian13"} | keys))

    return write


def write_role(project, name, command="true", uses=()):
    project.write(f"recipes/roles/{name}/tasks/main.yml", json.dumps([{"name": "Run", "shell": command}]))
    project.write(f"recipes/roles/{name}/meta/main.yml", json.dumps({"dependencies": list(uses)}))


def forget_secrets():
    """As a later command would have."""
    for known in (redact._known, redact._declared, redact._fragments):
        known.clear()


def summaries(mixer):
    return {change.name: (change.good, change.bad) for change in mixer.changes}


def assert_ends_are_the_images(mixer, good, bad):
    assert_same(mixer.blend([]).spec, good.spec)
    assert_same(mixer.blend(names(mixer)).spec, bad.spec)


def test_each_kind_of_change_is_named_and_the_checkout_is_not_needed(project, recipe, bake):
    def state(number):
        write_role(project, "tuning", f"echo {number}")
        project.write("recipes/setup.sh", f"echo {number}")
        project.write("recipes/app.conf", f"port = {number}")
        recipe(
            components={"devtools": {"packages": [f"tool{number}"]}, "conda": {"envs": {"train": {}}}},
            roles=["./roles/tuning"],
            scripts=["./setup.sh"],
            files={"./app.conf": "/etc/app.conf"},
            vars={"mtu": 1500 * number, "same": 1},
            env={"NCCL_DEBUG": "INFO"} if number == 2 else {},
            builder={"disk_gib": 20 * number},
        )
        return bake(base=f"ami-0000000{number}a", pip={"train": [f"numpy==2.{number}"]})

    good, bad = state(1), state(2)
    shutil.rmtree(project.dir / "recipes")
    mixer = bake.mixer(good, bad)

    found = summaries(mixer)
    assert found.keys() == {
        *("base", "disk", "component devtools", "env train", "file /etc/app.conf"),
        *("environment variable NCCL_DEBUG", "script setup.sh", "role tuning", "variable mtu"),
    }
    assert found["variable mtu"] == ("1500", "3000")
    assert found["env train"] == ("numpy (pip) 2.1", "numpy (pip) 2.2")
    assert found["environment variable NCCL_DEBUG"] == (None, "INFO")
    assert found["disk"] == ("GiB 20", "GiB 40")
    assert mixer.warnings() == []
    assert mixer.obstacle(["role tuning", "base"]) is None
    assert_ends_are_the_images(mixer, good, bad)


_SOME = st.lists(st.sampled_from("abc"), unique=True)
_RECIPES = st.fixed_dictionaries(
    {
        "roles": _SOME.map(lambda chosen: [f"./roles/{name}" for name in chosen]),
        "scripts": _SOME.map(lambda chosen: [{"run": f"echo {name}"} for name in chosen]),
        "files": st.dictionaries(st.sampled_from(["./one", "./two"]), st.sampled_from(["/etc/x/", "/etc/y/"])),
        "vars": st.dictionaries(st.sampled_from(["x", "y"]), st.sampled_from([1, True, "1", [1]])),
        "env": st.dictionaries(st.just("MODE"), st.sampled_from(["on", "off"])),
        "upgrade": st.sampled_from(["none", "security", "all"]),
        "targets": st.sampled_from([[], ["p4d.24xlarge"]]),
        "components": st.fixed_dictionaries(
            {}, optional={"devtools": st.just({}), "conda": st.sampled_from([{}, {"envs": {"e": {"aliases": ["f"]}}}])}
        ),
    }
)


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(earlier=_RECIPES, later=_RECIPES)
def test_no_change_gives_the_good_image_and_all_give_the_bad_one(project, recipe, bake, earlier, later):
    write_role(project, "a", uses=["b"])
    write_role(project, "b")
    write_role(project, "c", uses=["common"])
    write_role(project, "common")
    project.write("recipes/one", "1")
    project.write("recipes/two", "2")
    recipe(**earlier)
    good = bake()
    recipe(**later)
    bad = bake()
    assert_ends_are_the_images(bake.mixer(good, bad), good, bad)


def test_a_mix_is_what_a_recipe_with_only_those_changes_would_bake(recipe, bake):
    def stack(nccl, targets, **more):
        components = {"cuda": {"version": "12.8"}, "nccl": {"version": nccl, "source": "source"}}
        recipe(components=components, targets=targets, **more)
        return bake()

    good = stack("2.26.2", ["p4d.24xlarge"])
    bad = stack("2.27.3", ["p5.48xlarge"], vars={"x": 1})
    mixer = bake.mixer(good, bad)
    assert names(mixer) == ["targets", "component nccl", "variable x"]
    assert summaries(mixer)["component nccl"][1].startswith("version 2.27.3")
    assert_same(mixer.blend(["component nccl"]).spec, stack("2.27.3", ["p4d.24xlarge"]).spec)
    assert_same(mixer.blend(["targets"]).spec, stack("2.26.2", ["p5.48xlarge"]).spec)


def test_upgrade_is_a_change_of_its_own(recipe, bake):
    def image(**keys):
        recipe(**keys)
        return bake()

    good, bad = image(), image(upgrade="security", vars={"x": 1})
    mixer = bake.mixer(good, bad)
    assert summaries(mixer) == {"upgrade": ("none", "security"), "variable x": (None, "1")}
    assert mixer.warnings() == ["A mix with `upgrade` takes today's updates, which may be newer than either image's."]
    assert_same(mixer.blend(["upgrade"]).spec, image(upgrade="security").spec)
    assert_same(mixer.blend(["variable x"]).spec, image(vars={"x": 1}).spec)


def test_a_pin_that_moved_with_cuda_is_no_change_of_its_own(recipe, bake):
    images = []
    for cuda in ("12.8", "12.9"):
        recipe(components={"cuda": {"version": cuda}, "nccl": {"version": "2.27.3", "source": "conda-forge"}}, **GPU)
        images.append(bake())
    mixer = bake.mixer(*images)
    assert names(mixer) == ["component cuda"]
    assert_ends_are_the_images(mixer, *images)


def test_a_mix_that_needs_a_pin_that_nobody_solved_says_so(recipe, bake):
    images = []
    for cuda, nccl in (("12.8", "2.26.2"), ("12.9", "2.27.3")):
        recipe(components={"cuda": {"version": cuda}, "nccl": {"version": nccl, "source": "conda-forge"}}, **GPU)
        images.append(bake())
    obstacle = bake.mixer(*images).obstacle(["component cuda"])
    assert obstacle.kind == "missing"
    assert "needs a pin of nccl that neither image has" in obstacle.reason


def test_check_refuses_a_mix_whose_versions_do_not_go_together(recipe, bake):
    images = []
    for driver, cuda in (("570.172.08", "12.8"), ("580.65.06", "13.0")):
        recipe(os="ubuntu2404", components={"nvidia_driver": {"version": driver}, "cuda": {"version": cuda}}, **GPU)
        images.append(bake())
    mixer = bake.mixer(*images)
    assert mixer.obstacle(["component nvidia_driver"]) is None
    obstacle = mixer.obstacle(["component cuda"])
    assert obstacle.kind == "refused"
    assert "570.172.08" in obstacle.reason
    with pytest.raises(mixes.CannotMix, match=r"570\.172\.08"):
        mixer.bake(["component cuda"], "b1")


def test_check_sees_the_cuda_that_an_envs_pins_bring(recipe, bake):
    images = []
    for driver, runtime in (("570.172.08", "nvidia-cuda-runtime-cu12==12.8.90"), ("580.65.06", "cuda-toolkit==13.0.1")):
        components = {"nvidia_driver": {"version": driver}, "conda": {"envs": {"train": {}}}}
        recipe(os="ubuntu2404", components=components, **GPU)
        images.append(bake(pip={"train": [runtime]}))
    assert "[env-cuda]" in bake.mixer(*images).obstacle(["env train"]).reason


def test_a_users_component_is_checked_by_the_files_that_it_had(project, recipe, bake):
    recipe()
    good = bake()
    own_component.write_hello(project, component=own_component.COMPONENT + "requires: [devtools]")
    recipe(components={"hello": {"version": "2"}, "devtools": {}})
    bad = bake()
    shutil.rmtree(project.dir / "components")
    mixer = bake.mixer(good, bad)
    assert summaries(mixer)["component hello"] == (None, "2")
    assert mixer.obstacle(["component hello"]).reason == "[requires] components/hello: hello needs devtools."
    assert mixer.obstacle(names(mixer)) is None
    assert_ends_are_the_images(mixer, good, bad)


def test_a_new_role_brings_its_dependencies_and_a_changed_one_names_its_users(project, recipe, bake):
    write_role(project, "web", uses=["common"])
    write_role(project, "common", "echo 1")
    recipe(roles=["./roles/web"])
    good = bake()
    write_role(project, "common", "echo 2")
    write_role(project, "db", uses=["storage"])
    write_role(project, "storage")
    recipe(roles=["./roles/db", "./roles/web"])
    mixer = bake.mixer(good, bake())
    assert names(mixer) == ["role db", "role common (used by role web)"]
    with_db = mixer.blend(["role db"]).spec
    assert [role.name for role in with_db.roles] == ["prepare", "db", "web", "cleanup"]
    assert [each.name for each in with_db.dependencies] == ["common", "storage"]
    assert [each.name for each in mixer.blend(names(mixer)[1:]).spec.dependencies] == ["common"]


def test_a_comment_in_a_role_is_no_change(project, recipe, bake):
    project.write("recipes/roles/web/tasks/main.yml", "- {name: Run, shell: 'true'}")
    recipe(roles=["./roles/web"])
    good = bake()
    project.write("recipes/roles/web/tasks/main.yml", "# It runs.\n- {name: Run, shell: 'true'}")
    assert bake.mixer(good, bake()).changes == []


def test_a_new_inline_script_is_one_change_though_it_renumbers_the_rest(recipe, bake):
    recipe(scripts=[{"run": "echo a"}, {"run": "echo b"}, {"run": "echo gone"}])
    good = bake()
    recipe(scripts=[{"run": "echo new"}, {"run": "echo a"}, {"run": "echo b"}])
    mixer = bake.mixer(good, bake())
    assert names(mixer) == ["script run-1", "script run-3 of 20260101.1"]
    scripts = mixer.blend(["script run-1"]).spec.scripts
    assert [script.file.content for script in scripts] == [b"echo new\n", b"echo a\n", b"echo b\n", b"echo gone\n"]
    assert len({script.name for script in scripts}) == 4


@pytest.mark.parametrize(
    ("earlier", "later", "changed"),
    [
        ("ab", "cab", {"script install.sh": (None, "echo c")}),
        ("abc", "bc", {"script install.sh of 20260101.1": ("echo a", None)}),
        ("abc", "adc", {"script install.sh-2": ("echo b", "echo d")}),
        ("ab", "ba", {"order of scripts": ("install.sh-2, install.sh", "install.sh, install.sh-2")}),
    ],
)
def test_scripts_of_one_name_are_told_apart_by_their_text(project, recipe, bake, earlier, later, changed):
    def state(folders):
        for folder in folders:
            project.write(f"recipes/{folder}/install.sh", f"echo {folder}")
        recipe(scripts=[f"./{folder}/install.sh" for folder in folders])
        return bake()

    good, bad = state(earlier), state(later)
    mixer = bake.mixer(good, bad)
    assert summaries(mixer) == changed
    assert_ends_are_the_images(mixer, good, bad)


def test_a_script_that_holds_a_secret_is_shown_by_its_digest(recipe, bake):
    def state(number):
        recipe(scripts=[{"run": f"login {number} {SECRET}"}], vars={"hub_token": SECRET})
        return bake()

    good, bad = state(1), state(2)
    forget_secrets()
    [change] = bake.mixer(good, bad).changes
    assert change.good.startswith("sha256:") and change.bad.startswith("sha256:")


def test_what_only_one_order_has_keeps_its_place():
    assert merged_order(["b", "a"], ["first", "a", "after-a", "b"]) == ["first", "b", "a", "after-a"]


def test_an_upgrade_of_bakery_is_one_change(recipe, bake):
    def as_an_earlier_release(spec):
        [prepare, cleanup] = spec.roles
        derived = spec.variables.derived | {"bakery_dropped_since": 1}
        roles = (replace(prepare, files=prepare.files[:-1]), cleanup)
        return replace(spec, roles=roles, variables=replace(spec.variables, derived=derived))

    recipe(vars={"x": 1})
    good = bake(edit=as_an_earlier_release)
    recipe(vars={"x": 2})
    bad = bake()
    mixer = bake.mixer(good, bad)
    assert names(mixer) == ["bakery", "variable x"]
    assert "roles/prepare" in summaries(mixer)["bakery"][0]
    assert_ends_are_the_images(mixer, good, bad)
    assert mixer.blend(["variable x"]).spec.roles == good.spec.roles


class TestParents:
    @pytest.fixture
    def family(self, recipe, bake):
        def state(number, targets):
            tools = {"devtools": {"packages": [f"tool{number}"]}}
            env = {"PATH": f"/opt/{number}:$PATH", "MODE": number}
            recipe("p", components=tools, env=env, targets=targets, builder={"disk_gib": 20 * number})
            return bake("p")

        def child(parent, x):
            tools = {"devtools": {"packages": ["own"]}}
            recipe(base={"recipe": "p"}, components=tools, env={"PATH": "/own:$PATH"}, vars={"x": x})
            return bake(parent=parent)

        first = state(1, ["c5n.9xlarge"])
        good = child(first, 1)
        second = state(2, ["c5n.18xlarge"])
        return first, good, child(second, 2), child(second, 1)

    def test_all_that_comes_from_the_parent_is_one_change(self, bake, family):
        _, good, bad, on_the_new_parent = family
        mixer = bake.mixer(good, bad)
        assert summaries(mixer) == {"base": ("20260101.1", "20260101.3"), "variable x": ("1", "2")}
        assert "`bakery bisect p:20260101.1 p:20260101.3`" in mixer.changes[0].note
        assert_ends_are_the_images(mixer, good, bad)
        assert_same(mixer.blend(["base"]).spec, on_the_new_parent.spec)

    def test_a_pruned_parent_rules_out_the_mixes_on_it(self, registry, bake, family):
        first, good, bad, _ = family
        del registry.amis[HOME][first.image.ami_id]
        mixer = bake.mixer(good, bad)
        assert "prune has removed p:20260101.1" in mixer.changes[0].note
        assert "p:20260101.1, which has been pruned" in mixer.obstacle(["variable x"]).reason
        assert mixer.obstacle(["base"]) is None
        [warning] = mixer.warnings()
        assert warning.endswith("So no mix without the change 'base' can be tried.")


class TestWhatTheRecordLacks:
    def two_with_a_blob(self, project, recipe, bake, before_each=lambda: None, **options):
        images = []
        for number in (1, 2):
            recipe(files={"./blob": "/opt/data"}, vars={"x": number})
            (project.dir / "recipes/blob").write_bytes(bytes([0, number]))
            before_each()
            images.append(bake(**options))
        return images

    def test_a_binary_file_that_has_changed_since_is_missing(self, project, recipe, bake):
        mixer = bake.mixer(*self.two_with_a_blob(project, recipe, bake))
        assert mixer.obstacle(["variable x"]) == mixes.Obstacle(
            "missing", "'file /opt/data' of r-20260101.1 lacks its content."
        )
        assert "no mix without the change 'file /opt/data'" in mixer.warnings()[0]
        assert mixer.obstacle(["file /opt/data"]) is None
        assert mixer.blend(["file /opt/data"]).spec.uploads[0].files[0].read() == b"\0\2"

    def test_it_is_found_in_the_commit_that_was_baked(self, project, recipe, bake):
        def commit():
            git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
            for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change it"]):
                subprocess.run([*git, *words], check=True)

        images = self.two_with_a_blob(project, recipe, bake, commit, git=True)
        shutil.rmtree(project.dir / "recipes")
        mixer = bake.mixer(*images)
        assert mixer.warnings() == []
        assert mixer.blend(["variable x"]).spec.uploads[0].files[0].read() == b"\0\1"

    def test_a_local_archive_is_found_wherever_it_lies_in_the_project(self, project, recipe, bake):
        own_component.write_hello(project)
        images = []
        for release in ("1", "2"):
            archive = own_component.write_archive(project.dir / f"hello-{release}.tar.gz", release)
            recipe(components={"hello": {"version": release, "url": archive.as_uri()}})
            images.append(bake())
        (project.dir / "old").mkdir()
        shutil.move(project.dir / "hello-1.tar.gz", project.dir / "old")
        mixer = bake.mixer(*images)
        assert mixer.blend([]).spec.downloads["hello"].file.source == project.dir / "old/hello-1.tar.gz"
        assert_ends_are_the_images(mixer, *images)

    def test_a_masked_variable_comes_back_only_if_it_is_the_same(self, recipe, bake, monkeypatch):
        images = []
        for number in (1, 2):
            recipe(vars={"hub_token": f"{SECRET}{number}", "x": number})
            images.append(bake())
        forget_secrets()
        mixer = bake.mixer(*images)
        assert summaries(mixer)["variable hub_token"] == (redact.MASK, redact.MASK)
        assert "lacks its masked value" in mixer.obstacle(["variable x"]).reason
        assert mixer.obstacle(["variable hub_token"]) is None

        monkeypatch.setenv("HUB_TOKEN", f"{SECRET}1")
        mixer = bake.mixer(*images)
        assert mixer.blend(["variable x"]).spec.variables.own == {"hub_token": f"{SECRET}1", "x": 2}
        assert SECRET not in repr(mixer.changes) + redact.text(f"{SECRET}1")

    def test_the_credentials_of_an_address_come_from_todays_recipe(self, project, recipe, bake):
        own_component.write_hello(project)
        images = []
        for number in (1, 2):
            url = f"https://ada:{SECRET}{number}@example.com/hello.tar.gz?versionId=7"
            recipe(components={"hello": {"version": "1", "url": url}}, vars={"x": number})
            images.append(bake())
        forget_secrets()
        mixer = bake.mixer(*images)
        assert names(mixer) == ["variable x"]
        assert mixer.blend([]).spec.downloads["hello"].url == url

        recipe(components={"hello": {"version": "1", "url": url.replace("=7", "=8")}})
        mixer = bake.mixer(*images)
        assert "the credentials in the address of hello" in mixer.obstacle([]).reason
        assert "So no mix can be tried." in mixer.warnings()[0]

    def test_the_query_of_an_address_comes_from_the_manifest(self, project, recipe, bake):
        own_component.write_hello(project, component="download: https://example.com/get?release={version}")
        recipe(components={"hello": {"version": "1"}})
        image = bake()
        shutil.rmtree(project.dir / "components")
        assert bake.mixer(image, image).blend([]).spec.downloads["hello"].url == "https://example.com/get?release=1"

    def test_a_collection_is_found_by_its_digest(self, project, recipe, bake):
        top = "collections/ansible_collections/acme/tools"
        project.write(f"{top}/galaxy.yml", "{namespace: acme, name: tools, version: 1.0.0}")
        module = project.write(f"{top}/plugins/modules/greet.py", "print(1)")
        project.write("recipes/roles/web/tasks/main.yml", "- {name: Greet, acme.tools.greet: {}}")
        recipe()
        good = bake()
        recipe(roles=["./roles/web"])
        bad = bake()
        mixer = bake.mixer(good, bad)
        assert names(mixer) == ["role web"]
        assert_ends_are_the_images(mixer, good, bad)

        module.write_text("print(2)")
        assert "'collection acme.tools' of r-20260101.2 lacks" in bake.mixer(good, bad).obstacle(["role web"]).reason

    def test_a_secret_must_be_in_the_environment(self, recipe, bake, monkeypatch):
        recipe()
        good = bake()
        recipe(secrets=["HUB_TOKEN"])
        bad = bake()
        mixer = bake.mixer(good, bad)
        assert "needs HUB_TOKEN from the environment" in mixer.obstacle(["secret HUB_TOKEN"]).reason
        assert "HUB_TOKEN" in mixer.warnings()[0]
        monkeypatch.setenv("HUB_TOKEN", SECRET)
        assert bake.mixer(good, bad).obstacle(["secret HUB_TOKEN"]) is None

    def test_an_image_of_the_first_release_has_no_buildspec(self, registry, recipe, bake):
        recipe()
        good, bad = bake(), bake()
        registry.delete("images/r/20260101.1/spec.json")
        with pytest.raises(mixes.CannotMix, match=r"r:20260101\.1 has no stored BuildSpec"):
            bake.mixer(good, bad)
