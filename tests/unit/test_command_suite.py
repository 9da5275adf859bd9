"""The user's own job as a benchmark: reading it, sending it to nodes, and finding its figure."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from bakery.bench import user_command
from bakery.bench.measure import measure
from bakery.bench.suites import command as suite
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BadInput
from bakery.recipe.command import Command
from bakery.recipe.gate import Gate
from tests.unit.ssh_server import fleet, server

__all__ = ["fleet", "server"]

SCRIPT = '#!/bin/bash\necho "données $*"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    path = tmp_path / "my recipes"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def cluster(server, fleet, tmp_path):
    state = ClusterState("lab", "ada", (server.node(0), server.node(1)), tmp_path / "lab", times.iso(), size=2)
    return Cluster(None, state, fleet)


@pytest.fixture
def measured(cluster, folder, tmp_path):
    def run(command, **options):
        return measure(SimpleNamespace(home=tmp_path), cluster, Gate(suite="command", command=command, **options))

    return run


@pytest.mark.parametrize(
    ("output", "figure"),
    [
        ("step 1\n42\n", 42),
        ("1e3", 1000),
        ("0\n", 0),
        ("+.5\r\n\n  \n", 0.5),
        ("\x1b[1;32m12.5\x1b(B\x1b[m\n\x1b[0m\n", 12.5),
        (" 10%\r 90%\r77\n", 77),
        ("samples/s: 1,234.5\n", 1234.5),
        ("GPT-2 on p5.48xlarge: throughput=310.5 tokens/s.\n", 310.5),
        ("The score is 7.\n", 7),
        ("", None),
        ("42\ndone\n", None),
        ("step 100 loss 0.3\n", None),
        ("finished at 12:30:01 on 2026-01-31 with torch 2.5.1, 3/4\n", None),
        ("12,5\n", None),
        ("1.5k\n", None),
        ("8 GPUs: 250.5GB/s\n", None),
        ("epoch 3: 1,200it/s\n", None),
        ("===== 5 passed in 0.31s =====\n", None),
        ("inference info\n", None),
    ],
)
def test_the_figure_is_the_one_number_on_the_last_line(output, figure):
    found = suite.read(output)
    assert [point["bandwidth"] for point in found.points] == ([] if figure is None else [figure])
    assert found.problems == []


@pytest.mark.parametrize("line", ["nan", "loss: NaN", "inf", "-Infinity", "1e999", "-3", "score=-0.5"])
def test_a_figure_that_no_ratio_can_be_taken_of_is_a_problem(line):
    [problem] = suite.read(f"{line}\n").problems
    assert f"`{line}`" in problem


@pytest.mark.parametrize(
    "saved",
    [SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"), SCRIPT.encode("utf-16"), SCRIPT.rstrip().encode()],
    ids=["from Notepad", "from PowerShell", "without a last line end"],
)
def test_a_script_is_the_same_however_it_was_saved(folder, saved):
    Path("train.sh").write_text(SCRIPT)
    clean = Command.read("./train.sh", folder)
    Path("train.sh").write_bytes(saved)
    assert Command.read("./train.sh", folder) == clean


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        ("train.sh --fast", ["train.sh"]),
        ("A=1 bash train.sh ./speed.txt | tail -1", ["train.sh", "./speed.txt"]),
        ("'./train.sh'; echo \"it's\"", ["./train.sh"]),
        ("cat speed.txt", []),
        ("cd /opt/job && ./train.sh", []),
        ("/bin/true", []),
    ],
)
def test_only_the_program_scripts_and_dotted_paths_are_sent(folder, line, sent):
    Path("train.sh").write_text(SCRIPT)
    Path("speed.txt").write_text("5")
    assert list(Command.read(line, folder).files) == sent


def test_a_compiled_program_is_refused_with_the_way_to_bake_it(folder):
    Path("train").write_bytes(b"\x7fELF\0\0")
    with pytest.raises(BadInput, match="is not text") as error:
        Command.read("./train", folder)
    assert "`files`" in error.value.remedy


def test_a_script_runs_on_rank_0_with_its_arguments_and_lies_on_every_node(cluster, server, folder):
    Path("my job.sh").write_text('#!/bin/bash\necho "$RANK/$WORLD_SIZE $PWD $HOSTFILE $1"')
    outcome = user_command.run(cluster, Command.read("'./my job.sh' '$(id) x'", folder), timeout=60)
    home = server.home(cluster.nodes[0])
    assert outcome.stdout == f"0/2 {home} {home}/{cluster.hostfile} $(id) x\n"
    assert len(list(server.home(cluster.nodes[1]).rglob("my job.sh"))) == 1


def test_a_python_file_needs_no_first_line_that_says_so(measured):
    Path("train.py").write_text("print(6 * 7)")
    assert measured("train.py").value == 42


def test_a_clean_run_without_a_figure_has_no_problem(measured):
    result = measured("echo done; echo 5 >&2")
    assert (result.value, result.problems, len(result.repeats)) == (None, [], 1)


def test_a_figure_in_only_some_repeats_is_a_problem(measured):
    result = measured("[ -e ran ] || echo 5; touch ran", repeats=2)
    assert result.problems == ["The command printed a figure in only 1 of its 2 runs."]


def test_a_job_that_fails_has_no_figure_and_shows_no_secret(measured):
    Path("train.sh").write_text('echo 5; echo "cannot log in with $2" >&2; exit 3')
    result = measured("./train.sh --hub-token s3cr3t-Value-77")
    assert result.value is None
    assert "exited 3. Its last line is `cannot log in with [redacted]`" in result.problems[0]
    assert "s3cr3t" not in Path(result.log).read_text() + str(result.plain())


def test_a_job_that_hangs_is_stopped_at_its_timeout(measured):
    assert "was stopped after 0.2 s, which is its `timeout`" in measured("sleep 600", timeout="0.2s").problems[0]


def test_figures_of_an_edited_script_are_not_comparable(measured):
    Path("train.sh").write_text("echo 5")
    before = measured("./train.sh")
    assert measured("./train.sh").is_comparable_with(before)
    Path("train.sh").write_text("echo 6")
    assert not measured("./train.sh").is_comparable_with(before)


@pytest.mark.parametrize("line", ["./train.sh --password hunter", "HF_TOKEN=abcdef ./train.sh", "curl -u me:pw host"])
def test_a_stored_gate_holds_no_secret_of_its_command_and_is_still_the_same_gate(folder, line):
    gate = Gate(suite="command", command=line)
    stored = gate.model_dump(exclude_none=True)
    assert stored["command"] in ("./train.sh [redacted]", "[redacted]", "curl [redacted]")
    assert Gate.from_record(stored).is_same_gate(gate)
    assert not Gate.from_record(stored).command.is_whole
