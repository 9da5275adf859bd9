"""The planner, and the order in which a build works."""

from dataclasses import replace

import pytest

from bakery.aws import tags
from bakery.bake import family, fingerprint, pipeline, plan
from bakery.bake.ami import start
from bakery.core import trees
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe.base_image import BaseImage
from bakery.recipe.load import load, load_all
from bakery.recipe.lock.lockfile import Pins
from bakery.registry.bake_reasons import in_hindsight
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from tests.scripted import ACCOUNT, ami, filter_of
from tests.unit import documents
from tests.unit.build_specs import step_of

BASE = BaseImage("ami-1", "base", "self", "/dev/xvda", 8)


@pytest.fixture(autouse=True)
def recipes(project):
    project.recipe("r", "os: debian13\nvars: {a: 1}", shell="true")
    project.recipe("child", "base: {recipe: r}")
    project.recipe("sibling", "base: {recipe: r}")
    project.recipe("grandchild", "base: {recipe: child}")


def holding(scripted, step, **fields):
    """The account holds one image, which was baked for this step."""
    marks = {tags.FINGERPRINT: step.fingerprint}
    image = ami("ami-0a", "r-20260101.1", marks=marks, RootDeviceName="/dev/xvda", OwnerId=ACCOUNT, **fields)
    scripted.store("images/r/20260101.1/manifest.json", documents.manifest("r", inputs=fingerprint.inputs(step.spec)))

    def describe(**arguments):
        wanted = [(filter_of(arguments, f"tag:{key}"), value) for key, value in tags.of(image).items()]
        return {"Images": [image] if all(values is None or value in values for values, value in wanted) else []}

    scripted.answers["DescribeImages"] = describe


def planned(scripted, *names, sets=(), forced=()):
    chain = family.with_parents(load_all(names, sets), local=False)
    pinned = [plan.PinnedRecipe(recipe, Pins(), None if recipe.parent else BASE) for recipe in chain]
    return plan.plan(scripted.cloud, pinned, forced)


def test_a_recipe_without_an_image_is_baked(scripted):
    [step] = planned(scripted, "r")
    assert step.summary()["action"] == "bake"
    assert step.reason == "it has no image yet"
    assert in_hindsight(step.reason) == "the recipe had no image before"


def test_an_image_with_the_same_fingerprint_is_reused(scripted):
    holding(scripted, step_of())
    [step] = planned(scripted, "r")
    assert step.reuse.ami_id == "ami-0a"
    assert step.reason == "nothing changed since 20260101.1"


def test_a_deprecated_image_is_not_reused(scripted):
    holding(scripted, step_of(), DeprecationTime="2020-01-01T00:00:00.000Z")
    [step] = planned(scripted, "r")
    assert step.reuse is None
    assert step.reason == "its image is deprecated"
    assert in_hindsight(step.reason).endswith("was deprecated")


def test_the_reason_names_the_parts_that_changed(scripted):
    holding(scripted, step_of())
    [step] = planned(scripted, "r", sets=["vars.a=2", "builder.disk_gib=99"])
    assert step.reason == "changed since 20260101.1: disk, vars"


@pytest.mark.parametrize("damage", [{"recipe": []}, {"timings": {"packer": 1e308, "total": 1, "roles": {}}}])
def test_a_damaged_manifest_stops_no_plan_and_is_its_reason(scripted, damage):
    holding(scripted, step_of())
    scripted.store("images/r/20260101.1/manifest.json", documents.manifest("r") | damage)
    [step] = planned(scripted, "r", sets=["vars.a=2"])
    assert step.reason.endswith("the manifest of the last one cannot be read")
    assert in_hindsight(step.reason).endswith("could not be read")
    assert plan.estimate(scripted.cloud, step) == {"seconds": None, "cost": None}


def test_force_reaches_the_named_recipe_and_not_its_parent(scripted):
    holding(scripted, step_of())
    steps = planned(scripted, "child", forced=["child"])
    assert [step.reason for step in steps] == ["nothing changed since 20260101.1", "forced"]


def test_a_child_is_planned_on_its_parents_image(scripted):
    holding(scripted, step_of())
    summary = planned(scripted, "child")[-1].summary()
    assert summary["base_ami_id"] == "ami-0a"
    assert not summary["provisional"]


def test_a_child_of_an_unbaked_parent_is_provisional(scripted):
    child = planned(scripted, "child")[-1]
    assert child.reason == "its parent r is baked first"
    assert child.summary()["provisional"]


def test_a_child_keeps_the_roles_that_it_was_planned_with_while_its_parent_bakes(scripted, project):
    project.recipe("child", "base: {recipe: r}", shell="echo planned")
    child = planned(scripted, "child")[-1]
    holding(scripted, step_of())
    parent, expected = planned(scripted, "child")
    project.recipe("child", "base: {recipe: r}", shell="echo edited")
    assert plan.decide(scripted.cloud, child, parent.reuse).fingerprint == expected.fingerprint


def test_planning_only_reads(scripted):
    planned(scripted, "grandchild")
    assert all(name.startswith(("Describe", "Get", "List", "Head")) for name, _ in scripted.calls)


def test_against_a_manifest_of_the_first_release_only_real_changes_are_named(project):
    parts = {
        "base image": "ami-1",
        "system": ["debian13", "x86_64"],
        "targets": [],
        "disk": [60, "gp3", 3000, 125, None],
        "playbook": "an older one",
        "vars": {"a": "another"},
        "order of your roles": ["r"],
        "your role r": trees.digest(project.dir / "recipes/roles/r"),
        "role prepare": "an older one",
        "role cleanup": "an older one",
    }
    inputs = {name: trees.digest_of_data(value) for name, value in parts.items()}
    last = Manifest.model_validate(documents.manifest("r", inputs=inputs))
    assert plan.what_changed(step_of(), last) == "changed since 20260101.1: playbook, role cleanup, role prepare, vars"


def test_the_estimate_of_a_reuse_is_nothing(scripted):
    holding(scripted, step_of())
    assert plan.estimate(scripted.cloud, planned(scripted, "r")[0]) == {"seconds": 0, "cost": 0}


def test_without_an_earlier_bake_there_is_no_estimate(scripted):
    assert plan.estimate(scripted.cloud, planned(scripted, "r")[0]) == {"seconds": None, "cost": None}


def test_a_shared_parent_comes_once_and_first():
    ordered = family.with_parents(load_all(["grandchild", "sibling", "r"]), local=False)
    assert [recipe.name for recipe in ordered] == ["r", "child", "grandchild", "sibling"]


def test_each_recipe_gets_its_parents_result():
    ordered = family.with_parents([load("grandchild")], local=False)
    paths = family.parents_first(ordered, lambda recipe, parent: f"{parent or ''}/{recipe.name}", jobs=2)
    assert paths == ["/r", "/r/child", "/r/child/grandchild"]


def test_a_failure_stops_only_the_recipes_descendants():
    tried = []

    def work(recipe, parent):
        tried.append(recipe.name)
        if recipe.name == "child":
            raise BakeryError("The child failed.")

    with pytest.raises(BakeryError, match="The child failed"):
        family.parents_first(family.with_parents(load_all(["grandchild", "sibling"]), local=False), work, jobs=1)
    assert tried == ["r", "child", "sibling"]


@pytest.mark.parametrize("command", [pipeline.build, pipeline.preview])
def test_a_recipe_is_checked_before_the_cloud_is_asked(command):
    recipe = load("r")
    broken = replace(recipe, written=recipe.written.model_copy(update={"waive": ("no-such-rule",)}))
    with pytest.raises(BadInput, match="no-such-rule"):
        command(lambda: pytest.fail("It connected."), [broken], pipeline.Options())


@pytest.mark.parametrize("command", [pipeline.build, pipeline.preview])
def test_a_childs_malformed_check_costs_no_bake_of_its_parent(scripted, project, command):
    base = ami("ami-0000000a", "base-1", RootDeviceName="/dev/xvda", OwnerId=ACCOUNT)
    base |= {"Architecture": "x86_64", "RootDeviceType": "ebs"}
    scripted.answers["DescribeImages"] = lambda **arguments: {"Images": [base] if "ImageIds" in arguments else []}
    project.recipe("r", "os: debian13\nbase: {ami: ami-0000000a}")
    project.recipe("child", "base: {recipe: r}", shell="true")
    project.write("recipes/roles/child/checks/main.yml", "checks: [{name: no script}]")
    with pytest.raises(BadInput, match=r"checks/main\.yml:1"):
        command(lambda: scripted.cloud, [load("child")], pipeline.Options())
    assert all(name.startswith(("Describe", "Get", "List", "Head")) for name, _ in scripted.calls)


def test_a_parent_with_a_damaged_manifest_is_named_with_the_way_to_replace_it(scripted):
    holding(scripted, step_of())
    scripted.store("images/r/20260101.1/manifest.json", {"schema": 1, "recipe": []})
    child = planned(scripted, "child")[-1]
    with pytest.raises(BakeryError, match="is damaged") as raised:
        start._manifest_of_parent(Record(scripted.cloud), child.parent)
    assert "`bakery build r --force`" in raised.value.remedy
