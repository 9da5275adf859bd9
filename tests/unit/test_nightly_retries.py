"""How often a night, and all nights together, pay for a gate that decides nothing."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from bakery.registry import verdicts
from bakery.registry.verdicts import Verdict
from bakery.release import gate_run, nightly
from bakery.release.gate_run import Qualification
from tests.unit import documents
from tests.unit.fake_registry import version
from tests.unit.test_nightly import GATE, NIGHT, builds

__all__ = ["builds"]

NOISE = {"verdict": "untested", "cause": "noise", "cost": 2}
NODE = {"verdict": "untested", "cause": "node", "cost": 2}
NO_CAPACITY = {"verdict": "untested", "cause": "capacity", "result": None}
CUT_SHORT = NO_CAPACITY | {"cost": 2}
PASS = {"verdict": "passed", "cost": 2}


@pytest.fixture
def gate(registry, builds, monkeypatch):
    """Each run of a gate ends as the next of `endings`, and the last one stays. Each night has the same image."""
    fake = SimpleNamespace(endings=[], runs=[], clusters=0)
    built = nightly.pipeline.build(lambda: registry.cloud, [SimpleNamespace(name="web")], None)

    @contextmanager
    def run(cloud, record, image, chosen, *_):
        assert fake.clusters == 0, "the nodes of the run before are still there"
        fake.runs.append(chosen.name)
        ending = fake.endings.pop(0) if len(fake.endings) > 1 else fake.endings[0]
        keys = {"gate": chosen.gate.model_dump(exclude_none=True), "checks": [], "reasons": [f"Run {len(fake.runs)}."]}
        verdict = Verdict(**documents.verdict() | keys | chosen.verdict_keys() | ending)
        verdicts.add(record, image.recipe, image.version, verdict)
        fake.clusters += 1
        yield Qualification(image, verdict)
        fake.clusters -= 1

    monkeypatch.setattr(nightly.pipeline, "build", lambda *_: built)
    monkeypatch.setattr(gate_run, "run", run)
    return fake


@pytest.mark.parametrize("first", [NOISE, NODE])
def test_a_second_try_can_make_the_image_stable_and_both_are_charged(registry, gate, first):
    gate.endings = [first, PASS]
    [night] = registry.json(*NIGHT)
    assert (night["stable"]["version"], night["gate_cost"]) == (version(9), 4)


def test_tries_are_bounded_in_a_night_and_in_all_until_the_gate_changes(project, registry, gate):
    gate.endings = [NOISE]
    for night in (1, 2):
        assert "The next night tries again" in registry.run(*NIGHT).out
        assert len(gate.runs) == 2 * night
    for _ in range(2):
        summary = registry.run(*NIGHT, code=3).out
        assert "untested, and given up" in summary
        assert "untested 6 times" in summary
        assert len(gate.runs) == 6
    project.recipe("web", f"os: debian13\ngate: {GATE | {'max_pairs': 20}}")
    gate.endings = [PASS]
    assert "passed, and stable" in registry.run(*NIGHT).out


@pytest.mark.parametrize(("ending", "runs", "code"), [(NO_CAPACITY, 7, 0), (CUT_SHORT, 6, 3)])
def test_a_lack_of_capacity_uses_up_a_try_only_if_nodes_were_paid_for(registry, gate, ending, runs, code):
    gate.endings = [ending]
    for night in range(1, 8):
        registry.run(*NIGHT, code=code if night >= 6 else 0)
    assert len(gate.runs) == runs


def test_a_night_runs_only_the_gates_that_lack_a_verdict(project, registry, gate):
    project.recipe("web", f"os: debian13\ngates: {{tokens: {GATE}, b: {GATE | {'floor': 2}}}}")
    gate.endings = [PASS, NO_CAPACITY, PASS]
    [night] = registry.json(*NIGHT)
    assert (night["stable"], night["verdict"]["gates"]["tokens"]["verdict"]) == (None, "passed")
    assert registry.json("ci", "nightly", "web")[0]["verdict"] is None
    assert registry.json(*NIGHT)[0]["stable"]["version"] == version(9)
    assert gate.runs == ["tokens", "b", "b"]


def test_a_failure_is_not_tried_again_and_the_summary_says_how_to_bisect(registry, gate):
    registry.run("promote", registry.add(1), "stable", "--force", "--reason", "x")
    gate.endings = [{"verdict": "failed"}]
    assert f"`bakery bisect web:{version(1)} web:{version(9)}`" in registry.run(*NIGHT, code=1).out
    assert len(gate.runs) == 1
