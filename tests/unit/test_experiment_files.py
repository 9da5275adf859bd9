"""Reading experiment files."""

import json

import pytest

from bakery.cli import main
from bakery.core.errors import BadInput
from bakery.experiment.load import load

RUNNER = {
    "nodes": ["10.0.0.1", "10.0.0.2"],
    "nGPU": 4,
    "eth": "ens3",
    "bw_limit": "10Gbit",
    "default_bw": "100Gbit",
    "script_path": "~/training/resnet.py",
    "script_args": "--epochs 1",
    "log_folder": "first",
    "host_user_dir": "/home/ubuntu",
    "host_ssh_key": "",
    "docker_user": "trainer",
    "docker_user_dir": "/home/trainer",
    "docker_ssh_port": 2200,
    "docker_ssh_key": "./id_rsa",
}


@pytest.fixture
def runner_file(project):
    return project.write("config.json", json.dumps(RUNNER, indent="\t"))


@pytest.fixture
def dry_run(runner_file, capsys):
    """The rows that --dry-run prints for the runner's file, one for each node."""
    assert main.run(["run", str(runner_file), "--container-image", "team/horovod:1", "--dry-run", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_runners_file_starts_horovodrun_on_the_first_node(dry_run):
    command = "horovodrun -np 8 -H 10.0.0.1:4,10.0.0.2:4 python3 /home/trainer/training/resnet.py --epochs 1"
    assert [row["command"] for row in dry_run] == [command, None]


def test_the_runners_file_gives_each_node_a_container_with_the_code_and_the_data(dry_run):
    head, other = dry_run
    assert other["container"] == head["container"]
    assert "--gpus all --network host --ipc host" in head["container"]
    assert "--volume /home/ubuntu/training:/home/trainer/training" in head["container"]
    assert "--volume /home/ubuntu/data:/home/trainer/data" in head["container"]
    assert head["container"].endswith("team/horovod:1 infinity")


def test_the_runners_file_names_the_archive(runner_file):
    assert load(runner_file, "x").label == "10Gbit-100Gbit-first"


def test_the_runners_limit_is_the_cap(runner_file):
    assert load(runner_file, "x").experiment.bandwidth == ("10gbit",)


def test_the_runners_hosts_are_logged_in_to_as_ubuntu(runner_file):
    assert load(runner_file, "x").experiment.hosts.user == "ubuntu"


def test_the_runners_file_needs_a_container_image(runner_file):
    with pytest.raises(BadInput, match="--container-image"):
        load(runner_file)


def test_an_option_replaces_the_files_place_to_run(runner_file):
    experiment = load(runner_file, "x", cluster="lab").experiment
    assert experiment.cluster == "lab"
    assert experiment.hosts is None


def test_paths_are_relative_to_the_file(project):
    path = project.write("jobs/e.yaml", "hosts: {addresses: hosts.txt}\ncommand: y\ncode: {sync: .}")
    experiment = load(path).experiment
    assert experiment.code.sync == path.parent
    assert experiment.hosts.addresses == path.parent / "hosts.txt"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image: x\ncommand: y\nbandwith: 1gbit", "e.yaml:3: bandwith: unknown key. Did you mean 'bandwidth'"),
        ("image: x\ncommand: y\nbandwidth: [1gbit, fast]", "e.yaml:3: bandwidth.1: 'fast' is not a rate"),
        ("command: y", "one place to run"),
        ("image: x\ncommand: y\ncode: {sync: nowhere}", "e.yaml:3"),
    ],
)
def test_a_bad_experiment_is_refused_with_its_line(project, text, words):
    with pytest.raises(BadInput, match=words):
        load(project.write("e.yaml", text))
