"""What all commands share: options, endings and first steps."""

import errno
import json
import re
import socket
import subprocess
import time
import tomllib

import pytest

from bakery.cli import app
from bakery.core import settings
from bakery.core.errors import BakeryError, NoCapacity
from bakery.local import control
from tests.in_process import run, run_json
from tests.project import ROOT


def test_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version").stdout == f"bakery {version}\n"


def test_without_credentials_it_says_so_before_any_slow_work_and_suggests_local(project, monkeypatch):
    def forbidden(*arguments, **options):
        pytest.fail(f"slow work: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", forbidden)
    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setattr(subprocess.Popen, "__init__", forbidden)
    monkeypatch.setattr(time, "sleep", forbidden)
    done = run("build", "efa-debian13-base", code=1)
    assert "no AWS credentials" in done.stderr
    assert "--local" in done.stderr


def test_without_a_region_it_says_so(project, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "b")
    assert "--region" in run("images", code=2).stderr


@pytest.mark.parametrize("line", ["--json local status", "local --json status", "local status --json"])
def test_a_shared_option_works_anywhere_on_the_line(project, line):
    assert json.loads(run(*line.split()).stdout)["running"] is False


def test_of_two_regions_the_later_one_counts(project):
    run("--region", "us-east-2", "local", "status", "--region", "eu-west-1")
    assert app.this.settings().region == "eu-west-1"


def test_a_command_does_not_inherit_the_options_of_the_one_before(project):
    run("--json", "local", "status")
    assert run("local", "status").stdout.startswith("The local cloud is stopped.")


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (BakeryError("It broke.", "Mend it."), 1, "error: It broke.\nMend it.\n"),
        (NoCapacity("None left."), 3, "error: None left.\n"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "Free some disk space."),
        (BakeryError("At https://me:hunter2@host/"), 1, "https://[redacted]@host/"),
        (KeyboardInterrupt(), 130, ""),
    ],
    ids=["failure", "no capacity", "full disk", "secret", "interrupt"],
)
def test_an_error_becomes_a_message_and_an_exit_code(project, monkeypatch, error, code, words):
    def fail(settings):
        raise error

    monkeypatch.setattr(control, "status", fail)
    assert words in run("local", "status", code=code).stderr


def test_an_unknown_recipe_gets_a_suggestion(project):
    assert "Did you mean 'efa-debian13-base'?" in run("plan", "efa-debian13-bsae", code=2).stderr


def test_init_writes_a_recipe_and_settings_that_load(project):
    run("init", "--region", "eu-west-1")
    assert run_json("recipes", "my-image")["os"] == "debian13"
    assert settings.load().region == "eu-west-1"


def test_init_overwrites_nothing(project):
    run("init")
    mine = project.write("bakery.toml", "# mine")
    assert {row["outcome"] for row in run_json("init")} == {"kept"}
    assert mine.read_text() == "# mine"


@pytest.mark.parametrize(("file", "flags"), [("trainer.yaml", []), ("trainer.yml", ["--name", "trainer"])])
def test_init_adds_no_recipe_or_role_to_a_project_that_has_its_own(project, file, flags):
    mine = project.write(f"recipes/{file}", "os: debian13")
    assert "Next: bakery build trainer" in run("init", *flags).stdout
    assert list(project.dir.glob("recipes/**/*.y*ml")) == [mine]
    assert (project.dir / ".github/workflows/nightly.yml").exists()


def test_init_adds_a_recipe_that_is_named(project):
    project.recipe("trainer", "os: debian13")
    run("init", "--name", "second")
    assert run_json("recipes", "second")["os"] == "debian13"


def test_the_starter_recipes_hints_work_as_they_are(project):
    run("init")
    recipe = project.dir / "recipes/my-image.yaml"
    recipe.write_text(re.sub(r"^# (?=(tags|env|scripts|roles|files):)", "", recipe.read_text(), flags=re.MULTILINE))
    project.write("recipes/tools/hello", "")
    assert run_json("check", "my-image")[0]["findings"] == []
    assert run_json("recipes", "my-image")["roles"] == ["example"]


def test_init_has_git_ignore_what_bakery_writes_but_for_the_lock(project):
    run("init")
    subprocess.run(["git", "init", "-q"], check=True)
    names = ["bakery.lock", "recipes/my-image.yaml", "report.html", "jobs/runs/1/log", ".env"]
    assert subprocess.check_output(["git", "check-ignore", *names], text=True).split() == names[2:]


def test_init_adds_nothing_to_a_role_of_the_users_and_writes_through_no_link(project):
    mine = project.write("recipes/roles/example/tasks/main.yaml", "[]")
    (project.dir / ".gitignore").symlink_to("elsewhere")
    run("init")
    assert list(project.dir.glob("recipes/roles/**/*.y*ml")) == [mine]
    assert not (project.dir / "elsewhere").exists()


def test_ctrl_c_says_that_the_command_was_interrupted(project, monkeypatch, caplog):
    def interrupt(settings):
        raise KeyboardInterrupt

    caplog.set_level("INFO", "bakery")
    monkeypatch.setattr(control, "status", interrupt)
    run("local", "status", code=130)
    assert caplog.messages == ["The command was interrupted."]


def test_doctor_gives_the_fix_for_missing_credentials(project):
    [problem] = [finding for finding in run_json("doctor", code=1) if finding["status"] == "problem"]
    assert problem["check"] == "credentials"
    assert "--local" in problem["fix"]


def test_a_table_has_plain_columns_and_a_dash_for_nothing():
    assert app.table(["id", "n"], [["ami-1", 0], ["", None]]) == "ID     N\nami-1  0\n-      -"
