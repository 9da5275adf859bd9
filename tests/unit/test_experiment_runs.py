"""What an experiment runs on its nodes, in real bash behind an SSH server in this process."""

import csv
import json
import re
import subprocess

import pytest

from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import settings, times
from bakery.core.errors import BakeryError
from bakery.experiment import run
from bakery.experiment.load import load
from tests.unit.ssh_server import fleet, server

__all__ = ["fleet", "server"]

UNTIL_A_SAMPLE = 'until [ "$(wc -l <"$LOG_DIR/samples.csv")" -ge 2 ]; do sleep 0.05; done'


@pytest.fixture
def carry_out(project, server, fleet, tmp_path, monkeypatch):
    """Runs an experiment with these keys on two nodes, and gives its record."""
    state = ClusterState("lab", "ada", (server.node(0), server.node(1)), tmp_path, times.iso(), size=2)
    monkeypatch.setattr(Cluster, "find", lambda *arguments: Cluster(None, state, fleet))

    def carry_out(**keys):
        path = project.write("my job.yaml", json.dumps({"cluster": "lab", "interface": "lo", **keys}))
        return run.run(settings.load(), None, load(path), lambda *line: None)

    return carry_out


def archived(project, name):
    [path] = project.dir.glob(f"runs/*-my_job/{name}")
    return path.read_text()


def test_each_nodes_output_and_logs_are_archived(project, carry_out):
    record = carry_out(command='echo "$RANK $NOTE" | tee "$LOG_DIR/mine"', variables={"NOTE": "{{x}}$(id)'"})
    assert record["status"] == "done"
    assert archived(project, "rank-1/logs/output.log") == "1 {{x}}$(id)'\n"
    assert archived(project, "rank-0/logs/mine") == "0 {{x}}$(id)'\n"


def test_the_runs_folder_is_removed_from_the_nodes(server, carry_out):
    carry_out(command="true")
    assert list((server.home(server.node(0)) / ".bakery-runs").iterdir()) == []


def test_a_sample_has_the_cpu_use_and_the_network_rates(project, carry_out):
    carry_out(command=UNTIL_A_SAMPLE)
    sample = next(csv.DictReader(archived(project, "rank-0/logs/samples.csv").splitlines()))
    assert 0 <= float(sample["cpu_percent"]) <= 100
    assert float(sample["received_mbit"]) >= 0
    assert float(sample["sent_mbit"]) >= 0


def test_a_failing_rank_is_recorded_and_does_not_stop_a_sweep(carry_out):
    record = carry_out(command="exit $RANK", bandwidth=["none", "none"])
    assert record["status"] == "failed"
    failures = {step["folder"]: step["failures"] for step in record["steps"]}
    assert failures == {"1-uncapped": ["rank 1 (i-1) exited 1"], "2-uncapped": ["rank 1 (i-1) exited 1"]}


def test_the_archive_is_written_if_the_setup_fails(project, carry_out):
    with pytest.raises(BakeryError, match="The set-up command failed"):
        carry_out(command="true", setup="false")
    assert json.loads(archived(project, "run.json"))["status"] == "failed"


def test_code_from_git_is_the_working_folder_and_its_commit_is_recorded(project, carry_out, tmp_path):
    make = "git init -q repo && cd repo && echo 'echo from git' >job && git add job"
    commit = "git -c user.name=t -c user.email=t@t commit -qm x && git rev-parse HEAD"
    head = subprocess.check_output(f"{make} && {commit}", shell=True, cwd=tmp_path, text=True).strip()
    record = carry_out(command="sh job", code={"git": f"file://{tmp_path}/repo"})
    assert record["commit"] == head
    assert archived(project, "rank-1/logs/output.log") == "from git\n"


PLACES = "--nnodes $WORLD_SIZE --node_rank $RANK --master_addr $MASTER_ADDR --master_port $MASTER_PORT"
PASSED_ON = "-x LOG_DIR -x MASTER_ADDR -x MASTER_PORT -x BANDWIDTH -x PATH -x NOTE"


@pytest.mark.parametrize(
    ("launcher", "commands"),
    [
        ("each", ["python -u job.py"] * 2),
        ("torchrun", [f"torchrun {PLACES} --nproc_per_node 4 job.py"] * 2),
        ("mpirun", [f'mpirun -np 8 -H "$(hostname)":4,node-1:4 --bind-to none {PASSED_ON} python -u job.py', None]),
        ("horovodrun", ["horovodrun -np 8 -H node-0:4,node-1:4 python -u job.py", None]),
        ("ray", ["export RAY_ADDRESS=node-0:6379\npython -u job.py", None]),
    ],
)
def test_each_launcher_starts_the_command_on_the_right_nodes(project, launcher, commands):
    keys = {"image": "x", "command": "python -u job.py", "launcher": launcher, "per_node": 4, "variables": {"NOTE": ""}}
    file = load(project.write("job.yaml", json.dumps(keys)))
    assert [row["command"] for row in run.preview(settings.load(), None, file)] == commands


SECRET_JOB = """
cluster: lab  # a comment
interface: lo
command: 'echo "$DB_PASSWORD $WANDB_KEY"; env >"$LOG_DIR/env.txt"; printf "\\\\0%s" "$WANDB_KEY" >"$LOG_DIR/events"'
variables:
  DB_PASSWORD: "FAKE'exp0000022"
  API_KEY: 'FAKE''exp0000023'
  HF_TOKEN: "\\x46AKEexp0000021"
  WANDB_KEY: FAKEexp0000024
  SHORT_TOKEN: FAKE1
  EPOCHS: 3
"""


def test_no_text_of_the_archive_holds_a_secret_variable(project, carry_out, caplog):
    run.run(settings.load(), None, load(project.write("my job.yaml", SECRET_JOB)), lambda *line: None)
    files = [path for path in project.dir.glob("runs/**/*") if path.is_file()]
    holders = {path.name for path in files if re.search(b"FAKE|exp00", path.read_bytes())}
    assert holders == {"events"}
    assert "events holds a secret. It is not text" in caplog.text
    assert "EPOCHS=3\n" in archived(project, "rank-0/logs/env.txt")
    assert "# a comment" in archived(project, "config.yaml")
