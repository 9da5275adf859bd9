"""`lock --dry-run` says what would move, and writes nothing."""

import hashlib

import pytest

from bakery.aws import Cloud
from bakery.cli.app import this
from bakery.recipe import base_image
from bakery.recipe.base_image import BaseImage
from tests.in_process import run, run_json

RECIPE = "os: debian13\ncomponents: {nccl_tests: {version: 2.19.6, url: 'file://./tests.tar.gz'}}\n"


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def archive(project):
    project.recipe("r", f"base: {{ami: ami-0123456789abcdef0}}\n{RECIPE}")
    return project.write("recipes/tests.tar.gz", "one")


def test_it_makes_no_lock_and_says_what_a_real_run_would(archive, tmp_path, caplog):
    caplog.set_level("INFO", "bakery")
    before = files_in(tmp_path)
    foreseen = run_json("lock", "r", "--dry-run")
    assert files_in(tmp_path) == before
    assert "Nothing was written" in caplog.text
    assert "would be pinned on first use" in caplog.text
    assert foreseen == run_json("lock", "r")


def test_an_update_is_foreseen_and_the_lock_stays(archive, tmp_path):
    run("lock", "r")
    archive.write_text("two")
    before = files_in(tmp_path)
    assert hashlib.sha256(b"two").hexdigest() in run("lock", "r", "--update", "--dry-run").stdout
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("is_locked", [False, True])
def test_the_local_clouds_bases_stay(project, archive, scripted, tmp_path, monkeypatch, is_locked):
    def offer(name):
        monkeypatch.setattr(base_image, "newest", lambda *_: BaseImage("ami-1", name, "self", "/dev/xvda", 8))

    project.recipe("r", RECIPE)
    monkeypatch.setenv("BAKERY_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(Cloud, "is_local", True)
    monkeypatch.setattr(this, "cloud", lambda: scripted.cloud)
    if is_locked:
        offer("old")
        run("lock", "r")
        assert (tmp_path / "home/local/bases.lock").exists()
    offer("new")
    before = files_in(tmp_path)
    assert " -> new\n" in run("lock", "r", "--refresh-base", "--dry-run").stdout
    assert files_in(tmp_path) == before
