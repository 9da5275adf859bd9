"""Today's code starts the released commit's stopped cluster, works on it, and bakes the old recipe again."""

import shutil
import subprocess
import sys

import pytest

from tests.e2e.conftest import instances_can_boot
from tests.project import BIN, CACHE, ROOT
from tests.released import history, state, steps
from tests.released.user import User

__all__ = ["instances_can_boot"]

RELEASED_COMMIT = "9e6e47893ce19ea881e2f024d18b57180697407e"

pytestmark = state.ONLY_ON_X86_64


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    with state.laid_out(User(tmp_path_factory.mktemp("instances")), bootable=True) as user:
        return steps.take(user, steps.BOOTING)


@pytest.mark.parametrize("step", steps.BOOTING, ids=str)
def test_today_answers_as_the_release_did(answers, step):
    steps.require_as_released(step, answers[step.name])


def test_the_gate_compares_with_the_old_result_of_stable(answers):
    stable = steps.released_answers()["show stable"]
    reasons = " ".join(answers["qualify the old image"].printed["reasons"])
    assert f"against stable {stable['version']}" in reasons


@pytest.mark.slow
def test_up_on_the_old_cluster_refuses_another_option_and_can_be_repeated(tmp_path):
    with state.laid_out(User(tmp_path), bootable=True) as user:
        [stopped] = [row for row in user.bakery("cluster", "ls") if row["name"] == "train"]
        up = ["cluster", "up", "train", "--image", stopped["image"], "--nodes", "2", "--instance-type", "p4d.24xlarge"]
        for other in (["--spot"], ["--disk", "99"], ["--efs", "data"]):
            refused = user.run("bakery", *up, *other)
            assert (refused.returncode, other[0] in refused.stderr) == (2, True), refused.stderr
        started = user.bakery(*up)
        assert [node["id"] for node in started["nodes"]] == [node["id"] for node in stopped["nodes"]]
        assert user.bakery(*up)["expires"] == started["expires"]
        user.bakery("cluster", "exec", "train", "--", "test -s /var/lib/bakery-limit/instance")


@pytest.mark.slow
def test_the_old_cluster_can_be_swapped(tmp_path):
    with state.laid_out(User(tmp_path), bootable=True) as user:
        started = user.bakery("cluster", "start", "train", "--yes")
        user.bakery("cluster", "exec", "train", "--", "touch mine")
        swapped = user.bakery("cluster", "swap", "train", "--image", started["image"])
        assert (swapped["nodes"], swapped["expires"]) == (started["nodes"], started["expires"])
        user.bakery("cluster", "exec", "train", "--", "test ! -e mine && ssh $MASTER_ADDR true")


@pytest.fixture(scope="module")
def released_program(tmp_path_factory):
    """The released commit, installed from this clone's history."""
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone is too shallow to hold the released commit")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    uv = [BIN / "uv", "--quiet", "--cache-dir", CACHE / "uv"]
    subprocess.run([*uv, "venv", "--python", sys.executable], cwd=folder, check=True)
    install = [
        "pip",
        "install",
        "--python",
        ".venv",
        "--constraints",
        ROOT / "constraints.txt",
        "--editable",
        ".[local]",
    ]
    subprocess.run([*uv, *install], cwd=folder, check=True)
    return folder / ".venv/bin/bakery"


@pytest.mark.slow
def test_the_same_steps_work_on_the_real_disks_of_the_released_commit(released_program, tmp_path):
    user = User(tmp_path)
    try:
        history.live_through(User(tmp_path, released_program))
        [key] = user.state.glob("leases/*/login.key")
        shutil.copy(key, tmp_path)
        answers = steps.take(user, steps.READING + steps.BOOTING)
    finally:
        state.remove_cloud(user)
    for step in steps.READING + steps.BOOTING:
        assert answers[step.name].exit_code == step.exit_code, f"{step}: {answers[step.name].errors}"
