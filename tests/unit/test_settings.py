"""Where settings come from, and what wins."""

from pathlib import Path

import pytest

from bakery.core import settings
from bakery.core.errors import BadInput


def test_a_variable_beats_the_file(project, monkeypatch):
    project.write("bakery.toml", 'region = "us-east-2"\nbucket = "b"')
    monkeypatch.setenv("BAKERY_REGION", "us-west-2")
    assert settings.load().region == "us-west-2"
    assert settings.load().bucket == "b"


def test_a_flag_beats_a_variable(project, monkeypatch):
    monkeypatch.setenv("BAKERY_REGION", "us-west-2")
    assert settings.load(region="eu-west-1").region == "eu-west-1"


def test_the_local_table_counts_only_on_the_local_cloud(project):
    project.write("bakery.toml", 'subnet = "subnet-1"\n[local]\nsubnet = ""')
    assert settings.load().subnet == "subnet-1"
    assert settings.load(local=True).subnet is None


def test_a_variable_can_hold_a_map(project, monkeypatch):
    monkeypatch.setenv("BAKERY_KMS_KEYS", "us-east-2=alias/a, eu-west-1=alias/b")
    assert settings.load().kms_keys == {"us-east-2": "alias/a", "eu-west-1": "alias/b"}


def test_a_misspelt_setting_is_placed_and_corrected(project):
    project.write("bakery.toml", '# ours\nregoin = "us-east-2"')
    with pytest.raises(BadInput, match=r"bakery\.toml:2.*Did you mean 'region'"):
        settings.load()


def test_a_wrong_variable_is_named(project, monkeypatch):
    monkeypatch.setenv("BAKERY_BAKE_TIMEOUT", "6")
    with pytest.raises(BadInput, match="BAKERY_BAKE_TIMEOUT"):
        settings.load()


@pytest.mark.parametrize(
    ("xdg", "state", "cache"),
    [
        ("", "/home/me/.local/state/bakery", "/home/me/.cache/bakery"),
        ("/data", "/data/bakery", "/data/bakery"),
        (".ci", ".ci/bakery", ".ci/bakery"),
    ],
    ids=["empty", "absolute", "relative"],
)
def test_state_and_cache_are_in_the_xdg_folders(monkeypatch, xdg, state, cache):
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("XDG_STATE_HOME", xdg)
    monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert settings.Settings().home == Path(state)
    assert settings.Settings().cache == Path(cache)


@pytest.mark.parametrize("written", ['"1"', "0", "[1]"])
def test_a_schema_that_is_not_the_number_is_no_reason_to_upgrade(project, written):
    project.write("bakery.toml", f"region = 'us-east-1'\nschema = {written}")
    with pytest.raises(BadInput, match=r"bakery.toml:2: schema: expected the number 1"):
        settings.load()


def test_a_newer_schema_asks_for_an_upgrade(project):
    project.write("bakery.toml", "schema = 2")
    with pytest.raises(BadInput, match="Upgrade bakery"):
        settings.load()
