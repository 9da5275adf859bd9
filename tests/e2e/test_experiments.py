import csv
import json
import re
import signal
import urllib.request

import pytest

from tests import standins
from tests.browser import open_page
from tests.project import until

SEND = """
#include <mpi.h>
#include <stdlib.h>
int main() {
    int rank, size = 12 << 20;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Bcast(calloc(size, 1), size, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return system("echo $BANDWIDTH $NOTE > $LOG_DIR/mine.txt; echo sent");
}
"""
TRACES = """/usr/sbin/tc qdisc | grep -c tbf
pgrep -c -f 'sleep (0[.]5|infinit[y]|60[0])|http[.]server'
ls /tmp/containers"""


@pytest.fixture(scope="module")
def nodes(lab):
    cluster = lab.json("cluster", "up", "jobs", "--image", "mpi", "--nodes", "2")

    def run(command):
        return sorted(lab.run("cluster", "exec", "jobs", "--", command).stdout.splitlines())

    run.cluster = cluster
    for tool in ("docker", "tensorboard"):
        lab.run("cluster", "push", "jobs", standins.HERE / tool)
    run("sudo mv docker tensorboard /usr/local/bin/; mkdir /tmp/containers; touch /tmp/containers/theirs")
    yield run
    lab.run("cluster", "down", "jobs", "--yes")


CLEAN = ["[0] 0", "[0] 0", "[0] theirs", "[1] 0", "[1] 0", "[1] theirs"]


def test_an_mpirun_sweep_on_a_new_cluster_archives_each_nodes_logs_and_samples(lab):
    before = lab.leftovers()
    lab.write("my code/send.c", SEND)
    experiment = """
        image: mpi
        code: {sync: ./my code}
        setup: mpicc send.c -o send
        launcher: mpirun
        command: ./send
        variables: {NOTE: '{{x}}$(id)'}
        bandwidth: [100mbit, 40mbit]
        """
    done = lab.run("run", lab.write("sweep.yaml", experiment))
    assert done.stdout.count("[0] sent") == 4
    archive = lab.dir / done.stdout.splitlines()[-1]
    record = json.loads((archive / "run.json").read_text())
    assert record["status"] == "done"
    assert record["image"] == lab.json("resolve", "mpi")["name"]
    assert "mpirun -np 2" in (archive / "command.txt").read_text() and "40mbit" in (archive / "config.yaml").read_text()
    for step, cap in (("1-100mbit", 100), ("2-40mbit", 40)):
        for rank, column in ((0, "sent_mbit"), (1, "received_mbit")):
            folder = archive / f"rank-{rank}" / step
            assert (folder / "mine.txt").read_text() == f"{cap}mbit {{{{x}}}}$(id)\n"
            samples = list(csv.DictReader((folder / "samples.csv").read_text().splitlines()))
            assert 0 < max(float(row[column]) for row in samples) < 1.3 * cap
            assert max(float(row["cpu_percent"]) for row in samples) > 0
    assert lab.leftovers() == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_cap_monitor_or_container_but_other_peoples(lab, nodes, ending):
    experiment = """
        cluster: jobs
        command: echo working | tee $LOG_DIR/partial; sleep 600
        bandwidth: 50mbit
        container: {image: 'trainer:1'}
        tensorboard: true
        """
    run = lab.start("run", lab.write(f"{ending.name}.yaml", experiment))
    address = next(found[0] for line in run.stderr if (found := re.search(r"http://\S+", line)))
    run.stdout.readline(), run.stdout.readline()
    assert urllib.request.urlopen(f"{address}logs/partial").read() == b"working\n"
    assert nodes("/usr/sbin/tc qdisc | grep -c tbf") == ["[0] 1", "[1] 1"]
    run.send_signal(ending)
    lab.finish(run, code=130 if ending == signal.SIGINT else -ending)
    if ending == signal.SIGKILL:  # the nodes have to notice it by themselves
        until(lambda: nodes(TRACES) == CLEAN, 120)
    else:
        assert nodes(TRACES) == CLEAN
        [archive] = lab.dir.glob("runs/*-SIGINT")
        assert json.loads((archive / "run.json").read_text())["status"] == "interrupted"
        assert (archive / "rank-1/logs/partial").exists()


def test_code_from_git_on_existing_hosts_and_a_failing_rank(lab, nodes):
    same_date = "export GIT_{COMMITTER,AUTHOR}_DATE='1700000000 +0000'"
    commit = "git add job && git -c user.name=t -c user.email=t@t commit -qm x"
    nodes(f"{same_date}; git init -q /tmp/repo && cd /tmp/repo && echo 'exit $RANK' >job && {commit}")
    described = nodes.cluster["nodes"]
    hosts = {"addresses": [n["address"] for n in described], "private": [n["private_address"] for n in described]}
    hosts |= {
        "user": "admin",
        "key": str(next(lab.state.glob("leases/*/login.key"))),
        "port": int(lab.variables()["BAKERY_SSH_PORT"]),
    }
    lab.write("git.yaml", json.dumps({"hosts": hosts, "code": {"git": "file:///tmp/repo"}, "command": "sh job"}))
    record = lab.json("run", "git.yaml", code=1, env={"BAKERY_LOCAL": "0"})
    assert len(record["commit"]) == 40 and re.fullmatch(r"rank 1 \S+ exited 1", record["steps"][0]["failures"][0])
    assert nodes("grep -c cluster-run .ssh/authorized_keys; true") == ["[0] 0", "[1] 0"]


def test_the_report_loads_without_network_or_console_errors(lab, nodes, tmp_path):
    lab.run("promote", "mpi", "edge", "--reason", "<script>console.error(1)</script> {{ 7 * 7 }}")
    lab.run("bench", "run", "mpi", "--cluster", "jobs", "--min-size", "4K", "--size", "64K")
    lab.run("report", "--out", tmp_path / "all.html")
    page = open_page(tmp_path / "all.html", tmp_path / "profile")
    for words in ("Bandwidth by message size", "Trend over versions", "<polyline", "Bake time by role", "devtools"):
        assert words in page
    assert "&lt;script&gt;console.error(1)&lt;/script&gt; {{ 7 * 7 }}" in page
    assert not re.search(r"""(src|href)=["']?(?!#|data:|["'])""", page)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "program"),
    [
        ("torchrun", "import torch.distributed as d; d.init_process_group('gloo'); print('nodes', d.get_world_size())"),
        ("ray", "import ray; ray.init(); print('nodes', len(ray.nodes()))"),
    ],
)
def test_real_frameworks_see_both_nodes(lab, frameworks, launcher, program):
    lab.write("job/main.py", program)
    experiment = {"image": "frameworks", "env": "pytorch", "code": {"sync": "job"}, "launcher": launcher}
    lab.write("real.yaml", json.dumps(experiment | {"command": "python main.py"}))
    assert "[0] nodes 2" in lab.run("run", "real.yaml").stdout
    commands = [path.read_text() for path in lab.dir.glob("runs/*-real/command.txt")]
    assert commands and not any("RAY_AUTH_TOKEN" in text for text in commands)
