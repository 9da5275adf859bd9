"""`bakery outdated` for packages, with the real solvers. Channels and indexes are folders, or on loopback."""

import hashlib
import json
import platform
import threading
from functools import partial
from http.server import ThreadingHTTPServer

import pytest

from bakery.recipe.lock import packages as channels
from tests import private_index
from tests.in_process import run, run_json
from tests.packages import commit, sources, write_channel, write_sdist, write_wheel
from tests.unit.test_lock_dry_run import files_in

TOKEN = "s3cr3t-Token-of-the-index"
# This machine's, so that a trial build downloads none.
PYTHON = platform.python_version()
CHANNEL = {
    "linux-64/micromamba-2.0-0": [],
    "linux-64/python-3.12.1-0": [],
    f"linux-64/python-{PYTHON}-0": [],
    "noarch/conda-25.0-0": ["python"],
    "noarch/pip-25.0-0": ["python"],
    "noarch/tool-1.9-0": ["part"],
    "noarch/part-1.0-0": [],
}
IGNORED = ("base", "python")  # which of the channel's Pythons is the newer depends on this machine


class Team:
    """A project whose conda-forge and wheels are folders."""

    def __init__(self, project):
        self.project = project
        self.channel = project.home / "channel"
        self.wheels = project.dir / "recipes/wheels"

    def publish(self, *stems):
        write_channel(self.channel, CHANNEL | {stem: [] for stem in stems})

    def recipe(self, conda=(), pip=None, options="--no-index\n--find-links wheels", **components):
        env = {"conda": [f"python={PYTHON}", *conda]}
        if pip:
            self.project.write("recipes/needs.txt", f"{options}\n{pip}")
            env["requirements"] = "needs.txt"
        keys = {"os": "ubuntu2404", "base": {"ami": "ami-0123456789abcdef0"}}
        self.project.recipe("r", json.dumps(keys | {"components": {"conda": {"envs": {"e": env}}, **components}}))

    def rows(self, code=0):
        return {row["name"]: row for row in run_json("outdated", "r", code=code) if row["name"] not in IGNORED}


def versions(row):
    return row["current"], row["newest"], row["update"]


@pytest.fixture
def team(project, monkeypatch):
    made = Team(project)
    made.publish()
    monkeypatch.setenv("BAKERY_CACHE", str(project.home / "cache"))
    monkeypatch.setattr(channels, "channel_url", lambda _: made.channel.as_uri())
    return made


def test_conda_packages_show_past_their_pins_and_others_if_an_update_moves_them(team):
    team.recipe(["tool=1.9"])
    run("lock", "r")
    assert team.rows() == {}
    team.publish("noarch/tool-1.10-0", "noarch/tool-2.0rc1-0", "noarch/part-1.1-0", "linux-aarch64/tool-3.0-0")
    before = files_in(team.project.dir)
    assert {name: versions(row) for name, row in team.rows().items()} == {
        "tool": ("1.9", "1.10", None),
        "part": ("1.0", "1.1", "1.1"),
    }
    assert files_in(team.project.dir) == before


def test_pip_packages_show_past_exact_pins_and_constraints(team):
    for name in ("exact", "free", "held", "below"):
        write_wheel(team.wheels, name, "1.0", needs=["held", "below"] if name == "free" else [])
    team.project.write("recipes/limits.txt", "held<2")
    team.recipe(pip="-c limits.txt\nExact==1.0\nfree")
    run("lock", "r")
    for name in ("exact", "free", "held", "below"):
        write_wheel(team.wheels, name, "2.0", needs=["held", "below"] if name == "free" else [])
    write_wheel(team.wheels, "exact", "3.0b1")
    assert {name: versions(row) for name, row in team.rows().items()} == {
        "exact": ("1.0", "2.0", None),
        "held": ("1.0", "2.0", None),
        "free": ("1.0", "2.0", "2.0"),
        "below": ("1.0", "2.0", "2.0"),
    }


@pytest.mark.slow
def test_a_release_that_the_image_cannot_install_is_listed_with_the_reason(team):
    write_wheel(team.wheels, "fast", "1.0")
    write_sdist(team.wheels, "fast", "2.0", runs="gcc")
    team.recipe(pip="fast")
    row = team.rows()["fast"]
    assert versions(row) == ("1.0", "2.0", None)
    assert "fast 1.0 (not 2.0)" in row["notes"][0]


def test_a_torch_for_a_newer_cuda_than_the_drivers_is_refused_also_without_a_lock(team):
    for version in ("2.8.0", "2.10.0", "2.11.0", "2.12.1"):
        write_wheel(team.wheels, "torch", version)
    team.recipe(pip="torch==2.8.0", nvidia_driver={"version": "570.195.03"})
    row = team.rows()["torch"]
    assert (row["current"], row["newest"], row["accepted"]) == ("2.8.0", "2.12.1", "2.10.0")
    assert [finding["rule"] for finding in row["refused_by"]] == ["env-cuda"]
    assert not (team.project.dir / "bakery.lock").exists()


def test_nccl_from_conda_forge_is_offered_only_as_far_as_that_has_it(team):
    team.publish("linux-64/nccl-2.29.3.1-0", "linux-64/nccl-2.30.4.1-0")
    team.recipe(nccl={"version": "2.29.3", "source": "conda-forge"})
    row = team.rows()["nccl"]
    assert (row["newest"], row["source"]) == ("2.30.4", "conda-forge")


def test_a_channel_that_cannot_be_read_is_not_taken_for_up_to_date(team):
    team.recipe(["tool"])
    run("lock", "r")
    team.channel = team.channel.with_name("gone")
    row = team.rows(code=3)["tool"]
    assert (row["current"], row["newest"], row["failed"]) == ("1.9", None, True)
    assert "Cannot read the index of the channel" in row["unknown"]


@pytest.mark.slow
def test_a_package_that_is_gone_hides_no_other(team):
    gone = write_wheel(team.wheels, "gone")
    write_wheel(team.wheels, "kept")
    team.recipe(pip="gone\nkept")
    run("lock", "r")
    gone.unlink()
    write_wheel(team.wheels, "kept", "2.0")
    found = team.rows(code=3)
    assert (found["gone"]["failed"], found["kept"]["newest"]) == (True, "2.0")


@pytest.mark.slow
def test_a_branch_that_has_moved_shows_its_commits(team):
    repository = team.project.home / "lib"
    first = commit(repository, sources("lib", "1.0"))
    team.recipe(pip=f"lib @ git+{repository.as_uri()}@main", options="--no-index\n--no-binary lib")
    run("lock", "r")
    assert "lists no releases" in team.rows()["lib"]["unknown"]
    second = commit(repository, {"README": "more"})
    assert versions(team.rows()["lib"]) == (first, second, second)


@pytest.fixture
def index(team, monkeypatch):
    """The folder of the package `inner` on an index that needs a token. The recipe pins its first release."""
    top = team.project.home / "index"
    write_wheel(top / "inner", "inner", "1.0")
    (top / "digests").write_text(hashlib.sha256(TOKEN.encode()).hexdigest())
    monkeypatch.setenv("INDEX_PASS", TOKEN)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(private_index.Handler, directory=top)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = f"--index-url http://ci:${{INDEX_PASS}}@127.0.0.1:{server.server_port}/"
        team.recipe(pip="inner==1.0", options=options)
        yield top / "inner"
        server.shutdown()


def test_a_private_index_is_asked_and_its_token_stays_secret(team, index, monkeypatch, caplog):
    run("lock", "r")
    write_wheel(index, "inner", "2.0")
    printed = [run("outdated", "r", "--debug")]
    assert "2.0" in printed[0].stdout

    monkeypatch.setenv("INDEX_PASS", f"{TOKEN}-expired")
    printed.append(run("outdated", "r", "--json", "--debug", code=3))
    assert [row["newest"] for row in json.loads(printed[1].stdout) if row["name"] == "inner"] == [None]
    assert TOKEN not in f"{printed}{caplog.text}{files_in(team.project.home / 'cache')}"

    monkeypatch.delenv("INDEX_PASS")
    assert "needs INDEX_PASS from the environment" in team.rows(code=3)["inner"]["unknown"]
