"""Trial images stay out of the registry, and do not outlast their bisection."""

from datetime import timedelta

import pytest

from bakery.aws import leftovers, tags
from bakery.aws.leftovers import Leftover
from bakery.bench import run
from bakery.core import times
from bakery.core.errors import BadInput
from bakery.recipe import base_image
from bakery.recipe.gate import Benchmark
from bakery.recipe.load import load
from bakery.registry import claims, sweep, trial_images
from bakery.registry.manifest import Manifest
from bakery.registry.trial_images import TrialMark
from tests.scripted import ami
from tests.unit import documents
from tests.unit.fake_registry import HOME
from tests.unit.test_qualify import nodes

__all__ = ["nodes"]


@pytest.fixture
def add(registry):
    def add(ami_id, bisection="b1", mix="m1", is_tested=True):
        mark = TrialMark(bisection, mix)
        facts = Manifest.model_validate(documents.manifest(version=mark.version))
        marks = mark.identity_tags(facts) | {tags.STATE: tags.BUILDING}
        raw = ami(ami_id, mark.name, Tags=tags.listed(marks))
        registry.amis[HOME][ami_id] = raw
        return trial_images.keep(registry.cloud, dict(raw)) if is_tested else None

    return add


def test_no_spelling_resolves_to_one(registry, ids, add):
    image = add("ami-0000007a")
    assert image.recipe == "web"
    for spelling in (image.ami_id, image.name, f"web:{image.version}"):
        registry.run("resolve", spelling, code=1)
    assert {row["ami_id"] for row in registry.json("images")} == set(ids.values())


def test_no_filter_by_the_recipes_name_or_tag_finds_one(registry, add):
    add("ami-0000007a")
    for name, pattern in (("name", "*web*"), (f"tag:{tags.RECIPE}", "web"), ("tag:bakery:state", "ready")):
        assert registry.cloud.ec2.describe_images(Filters=[{"Name": name, "Values": [pattern]}])["Images"] == []


def test_a_benchmark_on_nodes_that_run_one_gives_its_figure_and_stores_none(registry, nodes, add):
    image = add("ami-0000007a")
    stored = set(registry.scripted.objects)
    cluster = nodes.cluster_of(registry.cloud, image.name, image.ami_id)
    cluster.found.lease = None  # so it has no price
    result = run.on_cluster(registry.cloud.settings, cluster, Benchmark(suite="nccl"))
    assert (result.image, result.value) == (image.name, 60)
    assert set(registry.scripted.objects) == stored
    assert registry.runs[-1].config["artifact"] is None


def test_a_recipe_cannot_take_one_for_its_base(project, registry, add):
    project.recipe("r", "os: debian13\nbase: {ami: ami-0000007a}")
    add("ami-0000007a")
    with pytest.raises(BadInput, match="is a trial image"):
        base_image.newest(registry.cloud, load("r"))


def test_using_one_writes_nothing_to_the_record(registry, add):
    with claims.using(registry.cloud, add("ami-0000007a")):
        pass
    assert registry.scripted.objects == {}


def test_a_resumed_bisection_finds_only_a_tested_image_of_its_own_mix(registry, add):
    add("ami-0000007a", is_tested=False)
    add("ami-0000007b", mix="m2")
    add("ami-0000007c", bisection="b2")
    assert trial_images.find(registry.cloud, TrialMark("b1", "m1")) is None
    image = add("ami-0000007d")
    assert trial_images.find(registry.cloud, TrialMark("b1", "m1")) == image


def test_a_sweep_takes_one_only_after_its_lease(registry, add, monkeypatch):
    image = add("ami-0000007a")
    found = [Leftover("image", raw["ImageId"], raw) for raw in leftovers.unready_images(registry.cloud, {})]
    assert sweep.expired(found, times.iso()) == []
    later = times.now() + trial_images.LIFETIME + timedelta(minutes=1)
    monkeypatch.setattr(times, "now", lambda: later)
    assert trial_images.find(registry.cloud, TrialMark("b1", "m1")) is None
    assert [item.id for item in sweep.expired(found, times.iso(later))] == [image.ami_id]


def test_removal_takes_unfinished_ones_too_and_spares_other_bisections(registry, add):
    add("ami-0000007a")
    add("ami-0000007b", is_tested=False)
    other = add("ami-0000007c", bisection="b2")
    trial_images.remove(registry.cloud, "b1", other)
    trial_images.remove(registry.cloud, "b*")
    assert len(registry.amis[HOME]) == 3
    trial_images.remove(registry.cloud, "b1")
    assert list(registry.amis[HOME]) == [other.ami_id]
