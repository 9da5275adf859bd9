"""What a night says when it succeeds and still needs attention. The bake and the gate are replaced."""

from types import SimpleNamespace

import pytest

from bakery.bake.pipeline import BuildResult
from bakery.cli import ci
from bakery.core import settings
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import ArchivePin, BasePin, Pins
from bakery.registry.verdicts import Verdict
from bakery.release import job_summary, nightly
from bakery.release.qualify import Qualification
from tests.unit import documents

ARCHIVES = {"gdrcopy": ArchivePin(source="file:gdrcopy.tar.gz", sha256="1" * 64)}
OTHER_ARCHIVES = {"gdrcopy": ArchivePin(source="file:older.tar.gz", sha256="2" * 64)}


@pytest.fixture
def night(project, monkeypatch):
    """Gives a function that runs one night, in which the build pins ARCHIVES and a new base."""

    def build(cloud, recipes, options):
        base = BasePin(request="newest", owner="1", name="tonight's")
        lockfile.write(lockfile.FILE, "team", Pins(base=base, archives=ARCHIVES))
        return [BuildResult("team", "1", "team-1", "ami-1", "us-east-1", "f", "admin", {}, reused=False, reason="new")]

    def run(verdict=None):
        monkeypatch.setattr(nightly, "qualify", lambda cloud, image, **_: Qualification(image, verdict))
        cloud = SimpleNamespace(is_local=False, settings=settings.load())
        [outcome] = nightly.run(cloud, ["team"], run_gates=verdict is not None, keep=5)
        assert not outcome.failed
        return outcome

    project.recipe("team", "os: debian13\ngate: {suite: iperf3, instance_type: c5n.9xlarge}")
    monkeypatch.setattr(nightly.pipeline, "build", build)
    monkeypatch.setattr(nightly, "Record", lambda cloud: None)
    monkeypatch.setattr(nightly.listing, "ready", lambda *_: [])
    monkeypatch.setattr(nightly.verdicts, "read", lambda *_: [])
    monkeypatch.setattr(nightly.prune, "prune", lambda *_, **__: [])
    return run


@pytest.mark.parametrize("committed", [None, OTHER_ARCHIVES], ids=["no lock", "an outdated lock"])
def test_a_night_that_had_to_pin_says_so_in_its_summary(night, committed):
    if committed:
        lockfile.write(lockfile.FILE, "team", Pins(archives=committed))
    summary = job_summary.markdown([night()])
    assert "bakery.lock did not pin gdrcopy" in summary and "bakery lock --all" in summary


def test_a_night_that_moves_only_the_base_does_not_warn(night):
    lockfile.write(lockfile.FILE, "team", Pins(archives=ARCHIVES))
    assert night().warnings == []


def test_a_gate_that_could_not_run_is_a_warning(night):
    lockfile.write(lockfile.FILE, "team", Pins(archives=ARCHIVES))
    outcome = night(Verdict(**documents.verdict("untested", reasons=["VcpuLimitExceeded"])))
    assert outcome.warnings == ["Its gate did not run, so stable stays where it is."]
    assert "VcpuLimitExceeded" in job_summary.markdown([outcome])


def test_a_warning_is_one_annotation_on_github_whatever_it_holds(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    ci._annotate("100%\n::error::no")
    assert capsys.readouterr().err == "::warning::100%25%0A::error::no\n"
