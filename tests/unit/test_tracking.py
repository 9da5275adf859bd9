"""How a run is handed to the writer, with a shell script in the writer's place. tests/e2e/test_wandb.py has wandb."""

import json

import pytest

from bakery import tracking
from bakery.core import process, settings


@pytest.fixture
def record(project, monkeypatch):
    """Gives a function that records a run, and returns the mode that each writer was told."""

    def with_writer(script="", mode="", wandb_project=None, **fields):
        modes = project.write("modes", "")
        writer = f'echo "${{WANDB_MODE:-its own choice}}" >>{modes}\n{script}'
        monkeypatch.setattr(process, "python", lambda module: ["sh", "-c", writer])
        monkeypatch.setenv("WANDB_MODE", mode)
        chosen = settings.load(home=project.state, wandb_project=wandb_project)
        tracking.record(chosen, tracking.Run("bake", "n", "g", {}, **fields))
        return modes.read_text().splitlines()

    return with_writer


@pytest.mark.parametrize(
    ("mode", "told"), [("", ["its own choice"]), ("online", ["online"]), ("offline", ["offline"]), ("disabled", [])]
)
def test_wandb_mode_decides_what_the_writer_is_told(record, mode, told):
    assert record(mode=mode) == told


@pytest.mark.parametrize(
    ("written", "asked", "lines"),
    [
        ("offline", {}, []),
        ("online", {}, ["W&B: the place"]),
        ("offline", {"mode": "offline"}, ["W&B: the place"]),
        ("offline", {"wandb_project": "images"}, ["W&B: the place"]),
    ],
)
def test_only_someone_who_uses_wandb_is_told_of_the_run(record, caplog, written, asked, lines):
    caplog.set_level("INFO", "bakery")
    record(f"printf {written} >{tracking.MODE_FILE}; echo the place", **asked)
    assert caplog.messages == lines


def test_a_run_that_fails_online_is_written_offline(record, caplog):
    assert record('echo refused; [ "$WANDB_MODE" = offline ]') == ["its own choice", "offline"]
    assert "W&B failed: refused Logging offline instead." in caplog.text


def test_a_writer_that_always_fails_is_only_a_warning(record, caplog):
    record("exit 1")
    assert "Not logged to W&B" in caplog.text


def test_the_writer_gets_the_run_masked(record, project):
    record(f"cp {tracking.RUN_FILE} {project.dir}", summary={"api_key": "hunter2"})
    assert json.loads((project.dir / tracking.RUN_FILE).read_text())["summary"] == {"api_key": "[redacted]"}


def test_the_writer_does_not_join_the_callers_run(record, project, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "theirs")
    record(f'echo "${{WANDB_RUN_ID:-none}}" >{project.dir}/run-id')
    assert (project.dir / "run-id").read_text() == "none\n"
