"""Output of any length: what is passed on is whole, what is kept is bounded, and every cut says so."""

import base64
import errno
import io
import json
import os
import re
import runpy
import subprocess
import sys
import zlib
from collections import deque
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bakery
from bakery.bake import play
from bakery.bake.ami.transcript import Transcript
from bakery.bake.transcript import UNPACKS_OUTPUT
from bakery.bench import nccl_log, trial
from bakery.cli.app import this
from bakery.cli.node_output import Printer
from bakery.core import assets, excerpts, lines, process, redact
from bakery.core.excerpts import Excerpt
from bakery.remote import fleet as fleet_module
from tests import nccl_logs
from tests.in_process import run, run_json
from tests.project import BIN
from tests.unit.ssh_server import fleet, server
from tests.unit.test_cluster_damage import adopted
from tests.unit.test_launch import account

__all__ = ["account", "fleet", "server"]

SECRET = "Zq8-vN3x_Lp0Tk7WmB2r"
PACKER = "    amazon-ebs.image: "


def one_line(size, character="x"):
    return f"head -c {size} /dev/zero | tr '\\0' {character}"


def left_out(text):
    [count] = re.findall(r"\[bakery left out ([\d,]+) bytes here\]", text)
    return int(count.replace(",", ""))


@pytest.fixture
def short_parts(monkeypatch):
    monkeypatch.setattr(lines, "LONGEST_PART", 1000)
    monkeypatch.setattr(redact, "REACH", 300)


@given(st.lists(st.text("a\né😀", max_size=60), max_size=12), st.integers(40, 200))
def test_an_excerpt_is_the_whole_or_accounts_for_every_byte(chunks, limit):
    excerpt = Excerpt(limit)
    for chunk in chunks:
        excerpt.add(chunk.encode())
    whole = "".join(chunks)
    assert excerpt.is_cut == (len(whole.encode()) > limit)
    if not excerpt.is_cut:
        assert excerpt.text() == whole
        return
    start, end = excerpts.GAP.split(excerpt.text())
    if start.endswith("\n"):
        end = end.removeprefix("\n")
    assert whole.startswith(start) and whole.endswith(end)
    kept = len((start + end).encode())
    assert kept <= limit and kept + left_out(excerpt.text()) == len(whole.encode())


@pytest.mark.parametrize(
    ("printed", "remember"),
    [
        (SECRET, redact.remember),
        (SECRET, redact.remember_declared),
        (base64.b64encode(SECRET.encode()).decode(), redact.remember),
        (f"DB_PASSWORD={SECRET}", None),
        (f"https://me:{SECRET}@example.com/", None),
    ],
)
def test_a_secret_is_masked_wherever_a_long_line_is_split_or_cut(short_parts, printed, remember):
    if remember:
        remember(SECRET)
    for before in range(650, 710):
        line = f"{'.' * before} {printed} ".ljust(1000, ".")
        splitter = lines.Splitter()
        parts = splitter.feed(line) + splitter.finish()
        assert len(parts) == 2 and "".join(parts) == line
        assert "".join(map(redact.text, parts)) == redact.text(line) != line
        assert redact.text(line).endswith(redact.text(excerpts.ending(line, 300)).removeprefix("[...] "))
        assert redact.text(line).startswith(redact.text(excerpts.beginning(line, 706)).removesuffix(" [...]"))


def test_secrets_with_no_gap_between_them_are_masked_in_every_part(short_parts):
    redact.remember(SECRET)
    splitter = lines.Splitter()
    parts = [part for _ in range(20) for part in splitter.feed(SECRET * 27)] + splitter.finish()
    assert len(parts) > 5
    assert "".join(map(redact.text, parts)) == redact.MASK * 540


def test_a_programs_long_line_is_passed_on_in_bounded_parts(tmp_path):
    parts = []
    process.stream(["sh", "-c", one_line(5_000_000)], parts.append, cwd=tmp_path, env=os.environ, timeout=60)
    assert "".join(map(lines.terminated, parts)) == "x" * 5_000_000 + "\n"
    assert max(map(len, parts)) < 2 * lines.LONGEST_PART


def test_the_last_lines_in_an_error_say_what_they_leave_out():
    assert process.tail("1\n2\n", 2) == "1\n2"
    assert process.tail("1\n2\n3\n", 2) == "[earlier lines are left out]\n2\n3"
    assert process.tail(process.tail("1\n2\n3\n", 2), 2) == "[earlier lines are left out]\n2\n3"
    assert process.tail("x" * 100_000 + "!") == "[...] " + "x" * 1999 + "!"
    assert excerpts.beginning("x" * 11, 10) == "xxxx [...]"
    assert process.last_line("1\n2\r3\n\n") == "3"


def test_an_outcome_has_all_of_300000_lines(fleet, server):
    [outcome] = fleet.run({server.node(): "seq 300000"})
    assert outcome.stdout.split() == [str(number) for number in range(1, 300_001)]
    assert not outcome.cut


def test_an_outcome_that_is_cut_keeps_whole_lines_of_both_ends_and_says_so(fleet, server):
    seen = []
    [outcome] = fleet.run({server.node(): "seq 3000 >&2"}, lambda node, line, _: seen.append(line), kept_bytes=80)
    assert outcome.cut and len(seen) == 3000
    assert outcome.stderr.startswith("1\n2\n3\n4\n5\n[bakery left out 13,818 bytes here]\n2988\n")
    assert outcome.stderr.endswith("\n3000\n")


def test_a_last_line_without_a_newline_is_passed_on_even_if_it_ends_inside_a_character(fleet, server):
    seen = []
    fleet.run({server.node(): "printf 'é\\303'"}, lambda node, line, _: seen.append(line))
    assert seen == ["é\ufffd"]


def test_output_that_cannot_be_written_here_is_not_blamed_on_the_node(fleet, server):
    def on_a_full_disk(node, line, is_error):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        fleet.run({server.node(): "echo one"}, on_a_full_disk)


def test_exec_inserts_no_newline_and_its_json_says_that_it_is_cut(account, server, monkeypatch):
    monkeypatch.setattr("bakery.api.connect", lambda settings: account.cloud)
    adopted(account, server, "lab")
    monkeypatch.setattr(fleet_module, "_SHARED_BYTES", 1 << 20)
    command = ("cluster", "exec", "lab", "--", one_line(5_000_000))
    assert run(*command).stdout == f"[0] {'x' * 5_000_000}\n"
    [row] = run_json(*command)
    assert row["cut"] and "\n" not in row["stdout"]
    assert (row["stdout"].count("x"), left_out(row["stdout"])) == (1 << 20, 5_000_000 - (1 << 20))


def test_pythons_exec_keeps_more_than_the_json_and_as_much_as_it_is_asked_to(account, server, monkeypatch):
    monkeypatch.setattr("bakery.api.connect", lambda settings: account.cloud)
    adopted(account, server, "lab")
    cluster = bakery.Cluster.get("lab")
    [whole] = cluster.exec(one_line(10_000_000))
    [short] = cluster.exec(one_line(1000), kept_bytes=100)
    assert (whole.cut, len(whole.stdout)) == (False, 10_000_000)
    assert (short.cut, short.stdout.count("x")) == (True, 100)


def test_long_lines_of_several_nodes_are_printed_whole(capsys, monkeypatch):
    monkeypatch.setattr(this, "json", False)
    printer = Printer()
    first, second = SimpleNamespace(rank=0), SimpleNamespace(rank=1)
    printer(first, bakery.UnfinishedLine("a\r"), False)
    printer(second, "short", False)
    printer(second, bakery.UnfinishedLine("c"), False)
    printer(first, "b", False)
    printer(second, "d", False)
    assert capsys.readouterr().out == "[1] short\n[0] a\rb\n[1] cd\n"


def test_a_suite_whose_output_was_cut_has_a_problem(fleet, server, monkeypatch):
    monkeypatch.setattr(trial, "_LARGEST_OUTPUT", 100)
    monkeypatch.setattr(trial.jobs, "script", lambda state, node, command, env: command)
    running = trial.Trial(SimpleNamespace(fleet=fleet, found=None), None, keep=lambda line: None)
    assert trial.failures(running.run({server.node(): "seq 10"})) == []
    assert trial.failures(running.run({server.node(): "seq 100"})) == [
        "rank 0 (i-0) printed too much to be judged: 100"
    ]


def test_the_stored_copy_of_a_long_log_is_cut_and_proves_no_efa(tmp_path, monkeypatch):
    log = tmp_path / "output.log"
    log.write_text(nccl_logs.log())
    assert nccl_log.parse(excerpts.of_log(log)).transport == "efa"
    monkeypatch.setattr(excerpts, "LARGEST_STORED_LOG", log.stat().st_size - 100)
    parsed = nccl_log.parse(excerpts.of_log(log))
    assert parsed.transport == "unknown"
    assert "The middle of the log is left out, so it proves no transport." in parsed.problems()


def printed_by_a_task(project, command, env):
    tasks = [{"hosts": "all", "gather_facts": False, "tasks": [{"name": "Loud", "shell": command}]}]
    env = env | {
        "ANSIBLE_STDOUT_CALLBACK": "bakery",
        "ANSIBLE_CALLBACK_PLUGINS": str(assets.ANSIBLE / "callback_plugins"),
        "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
    }
    argv = [BIN / "ansible-playbook", "-i", "localhost,", "-c", "local", project.write("play.yml", json.dumps(tasks))]
    return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout


def test_a_loud_task_of_a_rendered_template_can_be_read(project):
    printed = printed_by_a_task(project, "seq 10000", dict(os.environ))
    assert "".join(f"| {number}\n" for number in range(1, 10_001)) in printed


def test_a_loud_task_reaches_the_log_whole_and_masked_in_few_lines_of_packers(project):
    redact.remember(SECRET)
    loud = f"seq 100000; yes {SECRET} | head -n 120000 | tr '\\n' ' '; echo; echo the end; false"
    env = play.environment(os.environ, project.dir, SimpleNamespace(mitogen=False), {})
    printed = printed_by_a_task(project, loud, env)
    transcript = Transcript(io.StringIO())
    for line in printed.splitlines():
        assert len(line) < 100_000
        transcript.read(PACKER + line)

    assert printed.count("\n") < 100 and len(printed) < 500_000  # of 3 MB
    expected = [*range(1, 100_001), f"{redact.MASK} " * 120_000, "the end"]
    assert "".join(f"{PACKER}| {line}\n" for line in expected) in transcript.log.getvalue()
    assert re.match(r"\[\.\.\.\] (.?\[redacted\])+ \nthe end\n", play.failure(transcript).details)


@pytest.mark.parametrize("is_unpacked", [True, False])
def test_a_loud_script_reaches_the_log_whole_and_is_packed_only_for_bakery(monkeypatch, is_unpacked):
    if is_unpacked:
        monkeypatch.setenv(UNPACKS_OUTPUT, "1")
    plugin = runpy.run_path(str(assets.ROLES / "recipe_scripts/action_plugins/recipe_script.py"))
    expected = [*map(str, range(5000)), "x" * 200_000, "last"]
    output = "\n".join([*expected, "END3\n"]).encode()
    printed = []
    action = SimpleNamespace(_last_lines=deque(maxlen=1), _lines_shown=0)
    action._display = SimpleNamespace(display=printed.append)
    action._more_output = lambda offset: output[offset : offset + 50_000]
    action._show = lambda shown: plugin["ActionModule"]._show(action, shown)
    assert plugin["ActionModule"]._follow(action, "END") == 3
    assert plugin["ActionModule"]._ending(action) == "[earlier lines are left out]\nlast"

    relayed = "\n".join(printed).splitlines()
    transcript = Transcript(io.StringIO())
    for line in relayed:
        transcript.read(line)
    assert len(relayed) < 10 if is_unpacked else len(relayed) == len(expected)
    assert transcript.log.getvalue() == "".join(f"|> {line}\n" for line in expected)


def test_a_bake_that_ends_inside_a_long_line_says_so():
    transcript = Transcript(io.StringIO())
    transcript.read(lines.UnfinishedLine("a long"))
    transcript.write("interrupted")
    assert transcript.log.getvalue() == "a long [...]\ninterrupted\n"


@pytest.mark.parametrize("is_inside_an_event", [True, False])
def test_packed_output_that_breaks_off_says_so_and_shows_no_half_of_a_secret(is_inside_an_event):
    packed = base64.b64encode(zlib.compress(f"| whole\n| {SECRET[:12]}".encode())).decode()
    event = f"##bakery {json.dumps({'event': 'output', 'packed': packed})}"
    transcript = Transcript(io.StringIO())
    transcript.read(event)
    if is_inside_an_event:
        transcript.read(event[:-10])
    transcript.end_role()
    assert transcript.log.getvalue() == "| whole\n[Ansible's output breaks off here]\n"


def test_the_rest_of_a_long_line_cannot_pass_for_an_event():
    transcript = Transcript(io.StringIO())
    transcript.read(lines.UnfinishedLine(f"{PACKER}[WARNING]: "))
    transcript.read('##bakery {"event": "failed"}')
    assert transcript.log.getvalue() == f'{PACKER}[WARNING]: ##bakery {{"event": "failed"}}\n'
