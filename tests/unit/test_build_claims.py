"""A build and a prune that want the same image: as a parent, as a base, or to reuse it."""

from contextlib import contextmanager

import pytest

from bakery.aws import tags
from bakery.bake.ami import start
from bakery.core import times
from bakery.core.errors import BakeryError
from tests.scripted import ACCOUNT, ami
from tests.unit import documents
from tests.unit.fake_registry import HOME, version
from tests.unit.test_prune_races import LEDGER, once, pruned

BOOTABLE = {"RootDeviceName": "/dev/xvda", "OwnerId": ACCOUNT, "Architecture": "x86_64", "RootDeviceType": "ebs"}
BUILDS = {
    "on a parent": ("build", "child"),
    "on a parent, with --set": ("build", "child", "--set", "vars.a=1"),
    "on a base": ("build", "cousin"),
    "on a base, with --set": ("build", "web", "--set", "base.ami=ami-00000001"),
}


@pytest.fixture(autouse=True)
def oldest(registry, project, monkeypatch):
    """The id of the image that `web` reuses. Another is newer, so that a prune takes this one."""
    registry.amis[HOME]["ami-0000000a"] = ami("ami-0000000a", "plain-1", Tags=[], **BOOTABLE)
    monkeypatch.setattr("bakery.recipe.base_image._newest", lambda cloud, recipe, owner, name, **_: named(name))

    def named(name):
        return next(raw for raw in registry.amis[HOME].values() if raw["Name"] == name)

    project.recipe("web", "os: debian13\nbase: {ami: ami-0000000a}")
    project.recipe("child", "base: {recipe: web}")
    project.recipe("cousin", "os: debian13\nbase: {ami: ami-00000001}")
    [step] = registry.json("plan", "web")
    ami_id = registry.add(1, marks={tags.FINGERPRINT: step["fingerprint"]}, **BOOTABLE)
    registry.add(2)
    return ami_id


@pytest.fixture
def instead_of_a_bake(monkeypatch):
    """Takes what happens where a builder would be launched. The build then fails with `no builder`."""

    def replace_bake(action):
        @contextmanager
        def begin(*_):
            action()
            raise BakeryError("no builder")
            yield

        monkeypatch.setattr(start, "begin", begin)

    return replace_bake


def mark(registry):
    registry.store(LEDGER, documents.ledger(condemned={version(1): times.iso()}))


@pytest.mark.parametrize("build", [*BUILDS.values(), ("build", "web")], ids=[*BUILDS, "reusing it"])
def test_a_marked_version_is_neither_baked_on_nor_reused(registry, instead_of_a_bake, build):
    instead_of_a_bake(lambda: pytest.fail("A bake began."))
    mark(registry)
    assert f"A prune is removing web:{version(1)}" in registry.run(*build, code=1).err


def test_a_parent_that_is_marked_after_it_was_reused_is_not_baked_on(registry, instead_of_a_bake):
    def mark_once_the_claim_ends(region, arguments):
        if b'"ended": true' in arguments["Body"]:
            mark(registry)

    instead_of_a_bake(lambda: pytest.fail("A bake began."))
    registry.before["PutObject"] = mark_once_the_claim_ends
    assert "A prune is removing" in registry.run(*BUILDS["on a parent, with --set"], code=1).err


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_a_prune_spares_what_a_bake_stands_on_before_its_builder_exists(registry, instead_of_a_bake, build):
    reasons = {}
    instead_of_a_bake(lambda: reasons.update(pruned(registry)))
    assert "no builder" in registry.run(*build, code=1).err
    assert "user/ada is using it" in reasons[1]


def test_a_prune_spares_an_image_while_a_build_reuses_it(registry, oldest):
    once(registry, "CreateTags", lambda: pruned(registry))
    [result] = registry.json("build", "web", "--set", "tags.team=infra")
    assert result["ami_id"] == oldest
    assert oldest in registry.amis[HOME]
