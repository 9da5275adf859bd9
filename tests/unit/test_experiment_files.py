import json

import pytest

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


def test_the_runners_json_gives_its_container_and_horovodrun_commands(project):
    path = project.write("config.json", json.dumps(RUNNER, indent="\t"))
    head, other = project.json("run", path, "--container-image", "team/horovod:1", "--dry-run")
    assert (
        head["command"]
        == "horovodrun -np 8 -H 10.0.0.1:4,10.0.0.2:4 python3 /home/trainer/training/resnet.py --epochs 1"
    )
    assert other["command"] is None and other["container"] == head["container"]
    for words in (
        "--gpus all --network host --ipc host",
        "--volume /home/ubuntu/training:/home/trainer/training",
        "--volume /home/ubuntu/data:/home/trainer/data",
        "team/horovod:1",
    ):
        assert words in head["container"]
    loaded = load(path, "x")
    assert (loaded.label, loaded.experiment.bandwidth, loaded.experiment.hosts.user) == (
        "10Gbit-100Gbit-first",
        ("10gbit",),
        "ubuntu",
    )
    assert "--container-image" in project.run("run", path, code=2).stderr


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
