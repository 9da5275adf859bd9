"""Every command, flag, key, rule name, exit code and Python name of the released commit is still there.

The keys of each command's JSON are held by the steps of the two tests beside this one.
"""

import json
import os
import signal
import subprocess

import pytest

from tests.released import steps
from tests.released.user import INTERFACE, User

RELEASED = json.loads(INTERFACE.read_text())


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    created = User(tmp_path_factory.mktemp("interface"))
    created.copy_project()
    return created


@pytest.fixture(scope="module")
def today(user):
    return user.interface()


@pytest.mark.parametrize("name", RELEASED["offers"])
def test_all_that_was_offered_still_is(today, name):
    assert set(RELEASED["offers"][name]) <= set(today["offers"][name])


def test_nothing_more_is_required(today):
    for name, demands in RELEASED["demands"].items():
        assert set(today["demands"][name]) <= set(demands), name


def test_every_command_has_a_step_that_holds_its_json():
    commands = [name.removeprefix("bakery ") for name in RELEASED["offers"] if name.startswith("bakery ")]
    taken = [f"{step.command} " for step in steps.ALL]
    without_step = [name for name in commands if not any(command.startswith(f"{name} ") for command in taken)]
    # The schema is held by its keys, above.
    assert without_step == ["schema"]


def test_a_stopped_command_exits_130(user):
    log = user.project / "endless.log"
    os.mkfifo(log)
    command = subprocess.Popen([user.program, "bench", "parse", log], cwd=user.project, env=user.environment())
    # This opens only once the command has opened the other end.
    with log.open("w"):
        command.send_signal(signal.SIGTERM)
        assert command.wait() == 130


def test_the_proxy_that_saved_ssh_configs_name_still_runs(user):
    done = user.run("python", "-P", "-m", "bakery.cluster.session_proxy", "i-0123", "us-east-1", "no-such-profile")
    assert done.returncode == 1
    assert "no-such-profile" in done.stderr
    assert "Traceback" not in done.stderr
