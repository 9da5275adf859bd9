"""Where a bake goes on, when a kept builder is refused, and what becomes of a resumed image."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from bakery.aws import notes, tags
from bakery.bake import fingerprint, plan
from bakery.bake.resume import choice, kept, resumption, steps
from bakery.bake.resume.journal import Journal
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import base_image
from bakery.recipe.load import load
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins
from tests.unit.build_specs import step_of

RECIPE = """
os: debian13
before: [./roles/proxy]
components: {devtools: {packages: [jq]}, efa: {source: distro}, conda: {envs: {train: {conda: [numpy]}}}}
files: {./motd: /etc/motd}
env: {A: one}
scripts: [{run: echo one}, {run: echo two}]
roles: [./roles/early, ./roles/middle, ./roles/late]
vars: {level: 1, state: 1, unused: 1, address: 1}
secrets: [HUB]
"""
ROLES = {
    "proxy/tasks": "- debug: {msg: '{{ address }}'}",
    "early/tasks": "- name: Get ready for late\n  file: {path: '/{{ shared }}', state: touch}",
    "middle/tasks": "- ping:\n  when:\n    - level > 0",
    "middle/meta": "dependencies: [common]",
    "common/tasks": "- debug: {msg: '{{ token }}'}",
    "late/tasks": "- debug: {msg: '{{ state }}'}",
    "late/defaults": "shared: one",
}


def pins(train="1", conda="1"):
    versions = {"envs/train": train, "conda": conda}
    lines = {name: f"conda-forge/noarch/a-{version}-0.conda sha256:{'0' * 64}" for name, version in versions.items()}
    return Pins(environments={name: EnvironmentPin(request="r", conda=(line,)) for name, line in lines.items()})


def keep(cloud, step, failed_at="own/late", lease="abc", failed="2026-01-01T00:00:00Z", parents=(), withheld="[]"):
    """Leave what a bake leaves that has failed at this step."""
    done = steps.keys(step.spec).index(failed_at)
    builder = kept.KeptBuilder(
        place=notes.place(cloud),
        recipe=step.recipe.name,
        image_name=f"{step.recipe.name}-20260101.9",
        failed=failed,
        instance_id=f"i-{lease}",
        expires="2999-01-01T00:00:00Z",
        run="first-run",
        lease=lease,
        parents=list(parents),
        history=resumption.history(step, done, None),
    )
    builder.save(cloud)
    journal = Journal.of(builder.folder(cloud))
    journal.request(step.spec)
    for number in range(done):
        (journal.folder / f"{number}.json").write_text(withheld if number == done - 1 else "[]")
    return builder


@pytest.fixture(autouse=True)
def home(project, monkeypatch, scripted):
    monkeypatch.setattr(scripted.cloud, "settings", scripted.cloud.settings.model_copy(update={"home": project.state}))


@pytest.fixture
def builder(project, scripted):
    project.recipe("r", RECIPE)
    project.write("recipes/motd", "one")
    for name, text in ROLES.items():
        project.write(f"recipes/roles/{name}/main.yml", text)
    return keep(scripted.cloud, step_of(pins=pins()))


def edit(project, name, old, new):
    path = project.dir / "recipes" / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def goes_on_from(scripted, builder, **options):
    step = step_of(**{"pins": pins(), **options})
    going_on = resumption.decide(scripted.cloud, step, builder, {})
    return steps.keys(step.spec)[going_on.first]


@pytest.mark.parametrize(
    ("name", "old", "new", "first"),
    [
        ("roles/late/tasks/main.yml", "debug", "fail", "own/late"),
        ("roles/early/tasks/main.yml", "- name", "# A comment.\n- name", "own/late"),
        ("roles/early/tasks/main.yml", "touch", "absent", "own/early"),
        ("roles/common/tasks/main.yml", "debug", "fail", "own/middle"),
        ("roles/late/defaults/main.yml", "one", "two", "own/early"),
        ("r.yaml", "unused: 1", "unused: 2", "own/late"),
        ("r.yaml", "state: 1", "state: 2", "own/late"),
        ("r.yaml", "level: 1", "level: 2", "own/middle"),
        ("r.yaml", "unused: 1", "token: 1", "own/middle"),
        ("r.yaml", "address: 1", "address: 2", "own/proxy"),
        ("r.yaml", "echo two", "echo three", "roles/recipe_scripts/run-2"),
        ("r.yaml", "A: one", "A: two", "roles/recipe_env"),
        ("motd", "one", "two", "roles/recipe_files"),
        ("r.yaml", "[jq]", "[jq, tree]", "roles/devtools"),
        ("r.yaml", "early, ./roles/middle", "middle, ./roles/early", "own/middle"),
        ("r.yaml", ", ./roles/late", "", "own/early"),  # which loses the default that it read
    ],
)
def test_a_bake_goes_on_from_the_first_step_that_an_edit_can_affect(project, scripted, builder, name, old, new, first):
    edit(project, name, old, new)
    assert goes_on_from(scripted, builder) == first


def test_other_pins_of_an_env_go_on_from_conda(scripted, builder):
    assert goes_on_from(scripted, builder, pins=pins(train="2")) == "roles/conda"


def test_a_role_that_computes_names_is_affected_by_every_variable(project, scripted, builder):
    edit(project, "roles/middle/tasks/main.yml", "level > 0", "lookup('ansible.builtin.vars', 'un' ~ 'used')")
    builder = keep(scripted.cloud, step_of(pins=pins()))
    assert goes_on_from(scripted, builder, sets=["vars.unused=2"]) == "own/middle"


def test_a_collection_and_the_variables_of_its_roles_affect_the_role_that_names_it(project, scripted, builder):
    place = "recipes/collections/ansible_collections/acme/tools"
    project.write(f"{place}/galaxy.yml", "{namespace: acme, name: tools, version: 1.0.0}")
    tasks = project.write(f"{place}/roles/tidy/tasks/main.yml", "- debug: {var: unused}")
    project.write("recipes/roles/middle/tasks/main.yml", "- include_role: {name: acme.tools.tidy}")
    builder = keep(scripted.cloud, step_of(pins=pins()))
    assert goes_on_from(scripted, builder, sets=["vars.unused=2"]) == "own/middle"
    tasks.write_text("- ping:")
    assert goes_on_from(scripted, builder) == "own/middle"


@pytest.mark.parametrize(("name", "first"), [("state", "own/early"), ("other", "own/late")])
def test_a_step_runs_again_if_a_later_one_reads_a_secret_that_it_set(scripted, builder, name, first):
    step = step_of(pins=pins())
    setter = steps.keys(step.spec).index("own/early")
    assert goes_on_from(scripted, keep(scripted.cloud, step, withheld=f'[["{name}", {setter}]]')) == first


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base": "ami-2"}, "changed since its launch: base image"),
        ({"sets": ["builder.disk_gib=99"]}, "changed since its launch: disk"),
        ({"sets": ["builder.instance_type=c6i.large"]}, "changed since its launch: builder.instance_type"),
        ({"sets": ["components.efa.source=base"]}, "cannot replace what it has installed: component efa"),
        ({"pins": pins(conda="2")}, "cannot replace what it has installed: packages of conda"),
    ],
)
def test_a_builder_is_refused_for_what_cannot_be_changed_on_it(scripted, builder, options, words):
    with pytest.raises(BadInput, match=words) as refusal:
        goes_on_from(scripted, builder, **options)
    assert "bakery sweep --run first-run --yes" in refusal.value.remedy


@pytest.mark.parametrize(
    ("old", "new", "gone"),
    [
        ("./roles/early, ", "", "the role early"),
        ("/etc/motd", "/etc/issue", "file /etc/motd"),
        (", {run: echo two}", "", "the script run-2"),
        ("secrets: [HUB]", "", "the secret HUB"),
    ],
)
def test_a_builder_is_refused_if_it_holds_what_the_recipe_has_lost(project, scripted, builder, old, new, gone):
    edit(project, "r.yaml", old, new)
    with pytest.raises(BadInput, match=f"no longer has: {gone}"):
        goes_on_from(scripted, builder)


def test_the_upgrade_can_be_changed_only_until_it_is_done(scripted, builder):
    step = step_of(sets=["upgrade=all"], pins=pins())
    failed_there = keep(scripted.cloud, step, failed_at="roles/recipe_upgrade")
    assert goes_on_from(scripted, failed_there, sets=["upgrade=security"]) == "roles/recipe_upgrade"
    done = keep(scripted.cloud, step, failed_at="roles/cleanup")
    with pytest.raises(BadInput, match="cannot replace what it has installed: upgrade"):
        goes_on_from(scripted, done, sets=["upgrade=security"])
    with pytest.raises(BadInput, match="no longer has: the upgrade"):
        goes_on_from(scripted, done)


def test_a_second_resume_is_refused_while_the_first_runs(scripted, builder):
    with resumption.claim(scripted.cloud, builder), pytest.raises(BakeryError, match="Another command is resuming r"):
        resumption.claim(scripted.cloud, builder).__enter__()


def test_a_bake_from_the_start_says_that_the_kept_builder_still_runs(scripted, builder, caplog):
    kept.remind_of(scripted.cloud, "other")
    assert caplog.text == ""
    kept.remind_of(scripted.cloud, "r")
    assert "`bakery sweep --run first-run --yes` ends it" in caplog.text


class TestInAFamily:
    @pytest.fixture(autouse=True)
    def family(self, project, registry, monkeypatch):
        project.recipe("web", "os: debian13\nbase: {ami: ami-0000000a}", shell="true")
        project.recipe("child", "base: {recipe: web}", shell="false")
        monkeypatch.setattr(registry.cloud, "settings", registry.scripted.cloud.settings)
        monkeypatch.setattr(resumption, "require_running", lambda cloud, builder: {})
        self.cloud = registry.cloud
        self.parent = step_of("web")
        self.ami_id = registry.add(1, marks={tags.RESUMED: "true"}, RootDeviceName="/dev/xvda", OwnerId="1")
        held = kept.Parent(recipe="web", ami_id=self.ami_id, inputs=fingerprint.inputs(self.parent.spec))
        self.of_child = keep(self.cloud, step_of("child", base=self.ami_id), "own/child", parents=[held])

    def choose(self):
        planned = [step_of("web"), replace(step_of("child", base="unknown"), base=None)]
        with ExitStack() as claims:
            return choice.make(self.cloud, planned, ["child"], claims)

    def test_a_child_goes_on_on_the_resumed_parent_that_its_builder_has(self):
        chosen = self.choose()
        assert chosen.steps[0].reuse.ami_id == self.ami_id and chosen.held == {"web"}
        assert list(chosen.resumptions) == ["child"]

    def test_a_child_is_refused_if_its_parent_has_changed(self, project):
        edit(project, "roles/web/tasks/main.yml", "true", "id")
        with pytest.raises(BadInput, match="its parent web changed: your role web"):
            self.choose()

    def test_a_parent_that_failed_later_goes_first(self):
        keep(self.cloud, self.parent, "own/web", lease="def", failed="2026-01-02T00:00:00Z")
        assert list(self.choose().resumptions) == ["web"]

    def test_a_builder_of_another_region_does_not_count(self):
        self.of_child.model_copy(update={"place": "aws 1 eu-west-1"}).save(self.cloud)
        with pytest.raises(BadInput, match="no kept builder of child in us-east-1"):
            self.choose()


class TestAResumedImage:
    @pytest.fixture(autouse=True)
    def image(self, project, registry):
        project.recipe("web", "os: debian13\nbase: {ami: ami-0000000a}")
        manifest = {"resumed": True, "inputs": fingerprint.inputs(step_of("web").spec)}
        registry.add(1, marks={tags.RESUMED: "true"}, manifest=manifest)

    def test_images_and_show_say_so(self, registry):
        registry.add(2)
        assert [row["resumed"] for row in registry.json("images")] == [True, False]
        assert ["resumed" in line for line in registry.run("images").out.splitlines()[1:]] == [True, False]
        assert "no build reuses it" in registry.run("show", "web:20260101.1").out

    def test_a_plan_says_why_it_bakes_again(self, registry):
        step = plan.decide(registry.cloud, step_of("web"), None)
        assert step.reason == "20260101.1 was resumed, and such an image is never reused"
        assert plan.estimate(registry.cloud, step)["seconds"] is None

    @pytest.mark.parametrize(("pattern", "chosen"), [("web-*", "web-20260101.2"), ("web-20260101.3", "web-20260101.3")])
    def test_it_is_another_recipes_base_only_by_its_whole_name(self, project, registry, pattern, chosen):
        fields = {"Architecture": "x86_64", "RootDeviceType": "ebs", "RootDeviceName": "/dev/xvda", "OwnerId": "1"}
        raws = [registry.amis["us-east-1"][registry.add(n, **fields)] for n in (2, 3)]
        raws[1]["Tags"].append({"Key": tags.RESUMED, "Value": "true"})
        registry.scripted.answers["DescribeImages"] = lambda **asked: {"Images": raws}
        project.recipe("other", f"os: debian13\nbase: {{name: {pattern}, owner: self}}")
        assert base_image.newest(registry.scripted.cloud, load("other")).name == chosen

    def test_it_becomes_stable_only_by_force(self, registry):
        assert "is a resumed image" in registry.run("promote", "web:20260101.1", "stable", code=1).err
        assert "is a resumed image" in registry.run("qualify", "web:20260101.1", "--promote", code=1).err
        registry.run("promote", "web:20260101.1", "stable", "--force", "--reason", "an outage")
        assert registry.pointer("stable")
