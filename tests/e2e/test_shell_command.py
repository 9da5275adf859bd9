"""`bakery shell`: a prompt or a command on one node, which never outlives it."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

from tests.project import BIN, until


class Terminal:
    """`bakery shell` as the session of a real pseudo-terminal."""

    def __init__(self, site, *arguments):
        self.ours, theirs = pty.openpty()
        self.screen = b""
        self.process = subprocess.Popen(
            # Under nohup, bakery would inherit the order to ignore a hang-up.
            ["env", "--default-signal=HUP", "setsid", "--ctty", BIN / "bakery", "shell", "tiny", *arguments],
            cwd=site.dir,
            env=site.env | {"CI": "", "TERM": "xterm"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)

    def expect(self, pattern):
        while not re.search(pattern, self.screen):
            assert select.select([self.ours], [], [], 120)[0], self.screen
            self.screen += os.read(self.ours, 65536)
        self.screen = b""

    def type(self, keys):
        os.write(self.ours, keys)

    def status(self):
        self.expect(rb"End shell-\w+: done")
        self.process.wait(60)
        os.close(self.ours)
        return self.process.returncode


@pytest.fixture(autouse=True)
def nothing_is_left(site, tiny):
    before = site.leftovers()
    yield
    assert site.leftovers() == before


@pytest.mark.slow
def test_the_prompt_survives_ctrl_c_and_passes_its_status_on(site):
    terminal = Terminal(site)
    terminal.expect(rb"admin@\S+\$ ")
    assert "t3.medium" in [instance["InstanceType"] for instance in site.instances(["running"])]
    # One program prints and sleeps, since bash can lose a Ctrl-C that comes between two.
    terminal.type(b"""perl -le 'print "sleeping-", 6 * 7; sleep 600'\n""")
    terminal.expect(rb"sleeping-42")
    terminal.type(b"\x03")
    terminal.expect(rb"admin@\S+\$ ")
    terminal.type(b"exit 7\n")
    assert terminal.status() == 7


@pytest.mark.slow
def test_a_command_has_our_streams_and_its_words_stay_words(site):
    words = ["sh", "-c", 'cat; echo "$1"; echo problem >&2; exit 5', "-", "a  $b"]
    argv = [BIN / "bakery", "shell", "tiny", "--instance-type", "c6i.large", "--", *words]
    done = subprocess.run(argv, cwd=site.dir, env=site.env, input="given\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (5, "given\na  $b\n")
    assert "\nproblem\n" in done.stderr and "c6i.large" in done.stderr


@pytest.mark.slow
def test_closing_the_terminal_ends_the_node(site):
    terminal = Terminal(site)
    terminal.expect(rb"admin@\S+\$ ")
    os.close(terminal.ours)
    assert terminal.process.wait(120) != 0


@pytest.mark.slow
def test_ctrl_c_ends_a_command_and_its_node(site):
    terminal = Terminal(site, "--", "echo started; sleep 600")
    terminal.expect(rb"started")
    terminal.type(b"\x03")
    assert terminal.status() == 130


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["Launch shell-", "ends when you leave"])
def test_sigterm_ends_the_node(site, moment):
    running = len(site.instances(["running"]))
    shell = site.start("shell", "tiny", "--", "sleep 600")
    next(line for line in shell.stderr if moment in line)
    until(lambda: len(site.instances(["running"])) > running)
    shell.send_signal(signal.SIGTERM)
    site.finish(shell, code=130)


def test_a_type_of_another_architecture_is_refused(site):
    assert "cannot run tiny-" in site.run("shell", "tiny", "--instance-type", "t4g.medium", code=2).stderr
