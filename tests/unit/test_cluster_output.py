"""The results of cluster commands that other programs read come out as they are, although they look like secrets."""

import shlex
from pathlib import Path

import pytest

from bakery.core import redact
from bakery.registry import resolve
from tests.in_process import run, run_json
from tests.unit.ssh_server import server
from tests.unit.test_cluster_damage import adopted, connected
from tests.unit.test_launch import IMAGE, account

__all__ = ["account", "connected", "server"]

LINE = "password=hunter2hunter2"


@pytest.fixture
def lab(account, server):
    assert redact.result(LINE) != LINE
    adopted(account, server, "lab")
    return "lab"


def test_the_output_of_a_command_is_not_masked(lab):
    assert run("cluster", "exec", lab, "--", "echo", LINE).stdout == f"[0] {LINE}\n"
    assert run_json("cluster", "exec", lab, "--", "echo", LINE)[0]["stdout"] == f"{LINE}\n"


def test_the_log_of_a_job_is_not_masked(lab):
    run("cluster", "exec", lab, "--detach", "--", "echo", LINE)
    assert run_json("cluster", "logs", lab, "--follow") == [{"rank": 0, "log": f"{LINE}\n", "cut": False}]


def test_the_paths_of_pulled_files_are_not_masked(lab):
    run("cluster", "exec", lab, "--", "touch", LINE)
    [path] = run_json("cluster", "pull", lab, "pass*")
    assert Path(path).name == LINE


def test_a_description_for_another_tool_is_not_masked(account, server):
    server.key_file = server.key_file.rename(server.folder / LINE)
    adopted(account, server, "lab")
    assert f"IdentityFile {server.key_file}\n" in run("cluster", "config", "lab", "--format", "ssh").stdout


def test_the_request_of_a_dry_run_is_not_masked(account, monkeypatch):
    monkeypatch.setattr(resolve, "resolve", lambda cloud, name: IMAGE)
    request = run_json(*shlex.split(f"cluster up train --image gpu --nodes 1 --instance-profile {LINE} --dry-run"))
    assert request["IamInstanceProfile"] == {"Name": LINE}
    assert request["MetadataOptions"]["HttpTokens"] == "required"
