"""Where a script is said to have failed. A real bash runs it, after the file that a builder's bash reads first."""

import os
import runpy
import shutil
import subprocess

import pytest

from bakery.core import assets

ROLE = assets.ROLES / "recipe_scripts"


@pytest.fixture(scope="module")
def plugin():
    return runpy.run_path(str(ROLE / "action_plugins/recipe_script.py"))


@pytest.fixture
def run(tmp_path, plugin):
    """Gives a script's exit code, its output, and what is said of its failure."""

    def of(text):
        script = tmp_path / "s.sh"
        script.write_text(text)
        (tmp_path / "lib.sh").write_text("\ndie() {\n  exit 4\n}\n")
        (tmp_path / "failures").touch()
        env = {"PATH": os.environ["PATH"], "BASH_ENV": shutil.copy(ROLE / "files/watch.sh", tmp_path)}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", script], env=env, cwd=tmp_path, text=True, **pipes)
        notes = (tmp_path / "failures").read_text()
        said = plugin["_explanation"](str(script), done.returncode, notes, done.stdout.splitlines())
        return done.returncode, done.stdout, said

    return of


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("true\nfalse", 1, "s.sh failed at line 2, with exit code 1.\n  s.sh:2: false"),
        ("true\nexit 3", 3, "at line 2, with exit code 3"),
        ("\nfalse || exit", 1, "at line 2,"),
        ("f() {\n  nosuch\n}\nf", 127, "at line 2, with exit code 127.\n  s.sh:2: nosuch\n  called from s.sh:4"),
        (". ./lib.sh\ndie", 4, "at line 3 of ./lib.sh, with exit code 4.\n  ./lib.sh:3: exit 4\n  called from s.sh:2"),
        ("(\n  false\n  true\n)", 1, "at line 2,"),
        ("(exit 1) || true\nx=$(false; true)\nfalse", 1, "at line 3,"),
        ("set +e\nfalse\nset -e\nfalse", 1, "at line 4,"),
        ("set -u\n\necho $NOPE", 1, "at line 3,"),
        ('\n: "${NOPE:?give it}"', 1, "at line 2,"),
        ("clean() {\n  exit 1\n}\ntrap clean EXIT\nfalse", 1, "at line 5,"),
        ("trap 'rm -f x; exit' EXIT\n\nexit 7", 7, "at line 3,"),
        ("IFS=$'\\n'\ntrap true INT ERR\nfalse", 1, "at line 3,"),
        ("trap 'echo oops $?' ERR\n\nfalse", 1, "at line 3,"),
        ("set -o pipefail\nfalse | cat", 1, "at line 2,"),
        ("echo E: Unable to locate package tree; exit 100", 100, "run `apt-get update` first"),
        ("\nread -r answer", 1, "A script gets no input"),
    ],
)
def test_a_failure_stops_the_script_and_is_placed(run, text, code, words):
    found, output, said = run(f"{text}\necho too far\n")
    assert found == code and "too far" not in output
    assert words in said


def test_a_last_test_that_is_false_is_named_as_the_cause(run):
    assert "that of the last command that it ran" in run("[ -e nothing ] && echo found\n")[2]


def test_the_watch_changes_nothing_that_a_script_sees(run):
    text = """trap 'echo trapped $? at $LINENO' ERR
    set +e; (exit 5); set -e
    yes | head -n 1
    false || echo "status $?"
    echo "${BASH_SOURCE[0]##*/} ${0##*/} $# ${BASH_ENV-unset}"
    bash -c 'false; echo a child goes on'
    exit"""
    code, output, _ = run(text)
    assert code == 0
    assert output.splitlines() == ["trapped 5 at 2", "y", "status 1", "s.sh s.sh 0 unset", "a child goes on"]


@pytest.mark.parametrize("program", ["/bin/sh", "/usr/bin/env sh", "/bin/bash"])
def test_echo_reads_backslashes_as_the_scripts_own_shell_does(run, program):
    command = 'echo "a\\nb"'
    own = subprocess.run([*program.split(), "-c", command], capture_output=True, text=True)
    assert run(f"#!{program}\n{command}\n")[1] == own.stdout


def test_the_watch_stays_out_of_a_trace(run):
    assert "__bakery_note" not in run("set -x\nfalse")[1]


def test_a_line_is_shown_as_a_terminal_would_leave_it(plugin):
    assert plugin["_as_shown"](b"10%\r\x1b[32m100%\x1b[0m \xff\r") == "100% \ufffd"
