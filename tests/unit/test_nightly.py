"""A night's steps and its summary. The bake and the gate's nodes are replaced."""

from types import SimpleNamespace

import pytest

from bakery.aws import tags
from bakery.bake.pipeline import BuildResult
from bakery.cli import ci
from bakery.core.errors import BakeryError
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import ArchivePin, BasePin, Pins
from bakery.registry import resolve
from bakery.registry.verdicts import Verdict
from bakery.release import nightly
from bakery.release.gate_report import GateReport
from bakery.release.gate_run import Qualification
from tests.unit import documents
from tests.unit.fake_registry import HOME, WEST, version
from tests.unit.test_stable import force

ARCHIVES = {"gdrcopy": ArchivePin(source="file:gdrcopy.tar.gz", sha256="1" * 64)}
OTHER_ARCHIVES = {"gdrcopy": ArchivePin(source="file:older.tar.gz", sha256="2" * 64)}
GATE = {"suite": "iperf3", "instance_type": "c5n.9xlarge"}
NIGHT = ("ci", "nightly", "web", "--qualify")


@pytest.fixture
def builds(project, registry, monkeypatch):
    """Each build bakes version 9 with a new kernel, and pins ARCHIVES and a new base. Those in `failing` fail."""
    fake = SimpleNamespace(failing=set())

    def build(connect, recipes, options):
        name = recipes[0].name
        if name in fake.failing:
            raise BakeryError("The role failed.")
        base = BasePin(request="newest", owner="1", name="tonight's")
        lockfile.write(lockfile.FILE, {name: Pins(base=base, archives=ARCHIVES)})
        image = resolve.resolve(connect(), registry.add(9, recipe=name, manifest={"kernel": "6.12"}))
        return [BuildResult(**vars(image), reused=False, reason="a new base", seconds=90, cost=0.5)]

    project.recipe("web", f"os: debian13\ngate: {GATE}")
    lockfile.write(lockfile.FILE, {"web": Pins(archives=ARCHIVES)})
    monkeypatch.setattr(nightly.pipeline, "build", build)
    return fake


def gate_gives(registry, status):
    """A verdict that stands is reused, so no node is launched."""
    registry.store(f"images/web/{version(9)}/verdicts.json", {"verdicts": [documents.verdict(status, gate=GATE)]})


def test_an_image_that_passes_becomes_stable_in_every_region(project, registry, builds):
    project.write("bakery.toml", f'publish_regions = ["{WEST}"]')
    gate_gives(registry, "passed")
    summary = registry.run(*NIGHT).out
    assert f"| web | web-{version(9)} (ami-00000001) | a new base | passed, and stable | 1m30s |" in summary
    assert f"Published in {HOME}, {WEST}." in summary
    assert registry.pointer("stable", WEST) in registry.amis[WEST]


def test_a_failed_gate_fails_the_night_and_stable_stays(registry, builds):
    gate_gives(registry, "failed")
    assert "- web: It failed." in registry.run(*NIGHT, code=1).out
    assert registry.pointer("stable") is None


def test_the_summary_gives_a_failed_gates_cause_before_any_warning(registry, builds):
    lockfile.write(lockfile.FILE, {"web": Pins(archives=OTHER_ARCHIVES)})
    gate_gives(registry, "failed")
    summary = registry.run(*NIGHT, code=1).out
    assert summary.index("- web: It failed.") < summary.index("bakery.lock did not pin")


def test_a_gate_that_could_not_run_is_a_warning(registry, builds, monkeypatch):
    verdict = Verdict(**documents.verdict("untested", reasons=["VcpuLimitExceeded"]))

    def qualify(cloud, image, *_):
        return GateReport(image, {"default": Qualification(image, verdict)})

    monkeypatch.setattr(nightly, "qualify_in_run", qualify)
    summary = registry.run(*NIGHT).out
    assert "Its gate did not run, so stable stays where it is." in summary
    assert "VcpuLimitExceeded" in summary


def test_no_gate_runs_unless_that_is_asked_for(registry, builds):
    assert registry.json("ci", "nightly", "web")[0]["verdict"] is None


def test_the_summary_has_the_changes_since_the_image_before(registry, builds):
    registry.add(1)
    assert "| kernel |  | 6.12 |" in registry.run("ci", "nightly", "web").out


def test_a_resumed_image_hides_no_change_and_takes_no_place_among_those_that_are_kept(registry, builds):
    registry.add(1)
    for number in (2, 3):
        registry.add(number, marks={tags.RESUMED: "true"}, manifest={"kernel": "6.12"})
    summary = registry.run("ci", "nightly", "web", "--keep", "2").out
    assert "| kernel |  | 6.12 |" in summary
    assert [row["version"] for row in registry.json("images")] == [version(1), version(3), version(9)]


def test_a_damaged_manifest_of_the_image_before_does_not_keep_the_new_one_from_stable(registry, builds):
    registry.add(1)
    registry.scripted.objects[f"images/web/{version(1)}/manifest.json"] = b"{"
    gate_gives(registry, "passed")
    summary = registry.run(*NIGHT).out
    assert "passed, and stable" in summary
    assert f"The changes since {version(1)} are unknown" in summary


def test_old_images_are_pruned(registry, builds):
    registry.add(1)
    registry.add(2)
    assert registry.json("ci", "nightly", "web", "--keep", "2")[0]["pruned"] == [version(1)]


def test_a_failed_build_stops_only_its_children(project, registry, builds):
    project.recipe("child", "base: {recipe: web}")
    project.recipe("other", "os: debian13")
    builds.failing = {"web"}
    summary = registry.run("ci", "nightly", "child", "other", code=1).out
    assert "- web: build: The role failed." in summary
    assert "- child: build: its parent web failed." in summary
    assert registry.names() == [f"other-{version(9)}"]


def test_a_recipe_that_cannot_be_read_fails_the_night_and_stops_no_other(project, registry, builds):
    project.recipe("broken", "os: [")
    assert "| broken | failed |" in registry.run("ci", "nightly", "broken", "web", code=1).out
    assert registry.names() == [f"web-{version(9)}"]


@pytest.mark.parametrize("committed", [{}, OTHER_ARCHIVES], ids=["no pin", "an outdated pin"])
def test_a_night_that_had_to_pin_says_so_in_its_summary(registry, builds, committed):
    lockfile.write(lockfile.FILE, {"web": Pins(archives=committed)})
    summary = registry.run("ci", "nightly", "web").out
    assert "bakery.lock did not pin gdrcopy" in summary
    assert "bakery lock --all" in summary


def test_a_night_that_moves_only_the_base_does_not_warn(registry, builds):
    assert registry.json("ci", "nightly", "web")[0]["warnings"] == []


def test_a_warning_is_one_annotation_on_github_whatever_it_holds(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    ci._annotate("100%\n::error::no")
    assert capsys.readouterr().err == "::warning::100%25%0A::error::no\n"


def during_the_bake(monkeypatch, action):
    build = nightly.pipeline.build

    def act_and_build(*arguments):
        action()
        return build(*arguments)

    monkeypatch.setattr(nightly.pipeline, "build", act_and_build)


def test_a_night_yields_to_a_promotion_that_was_made_while_it_baked(registry, builds, monkeypatch):
    chosen = registry.add(1)
    gate_gives(registry, "passed")
    during_the_bake(monkeypatch, lambda: force(registry, chosen))
    summary = registry.run(*NIGHT).out
    assert registry.pointer("stable") == chosen
    assert f"stable was moved to {version(1)}" in summary
    assert "| passed |" in summary


@pytest.mark.parametrize("flags", [["--qualify"], []], ids=["with the gate", "without it"])
def test_the_summary_names_stable_although_it_is_another_image(registry, builds, flags):
    newer = registry.add(10)
    registry.run("promote", newer, "stable", "--force", "--reason", "outage")
    gate_gives(registry, "passed")
    row = registry.run("ci", "nightly", "web", *flags).out.splitlines()[2]
    assert row.endswith(f"| web-{version(10)} ({newer}) |")


def test_the_json_names_stable(registry, builds):
    gate_gives(registry, "passed")
    assert registry.json(*NIGHT)[0]["stable"] == {"version": version(9), "ami_id": registry.pointer("stable")}


def test_a_night_shows_no_verdict_of_a_gate_that_the_recipe_no_longer_has(project, registry, builds):
    gate_gives(registry, "passed")
    project.recipe("web", f"os: debian13\ngate: {GATE | {'floor': 26}}")
    assert registry.json("ci", "nightly", "web")[0]["verdict"] is None
