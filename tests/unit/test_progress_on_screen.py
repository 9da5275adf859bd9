"""What a person sees of progress: on a real terminal, and of real Ansible's tasks."""

import io
import logging
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from bakery.bake.ami.transcript import Transcript
from bakery.catalog import tables
from bakery.core import assets
from bakery.local import bases, control
from bakery.local.disks import Disks
from bakery.local.layout import Layout
from tests.project import BIN

# It draws a long step at each width in turn, and then gets a Ctrl-C.
LONG_STEP = """
import os, signal, sys, termios
from bakery.cli import display
from bakery.core import progress

display.attach()
for columns in map(int, sys.argv[1:]):
    termios.tcsetwinsize(2, (24, columns))
    with progress.step("Bake our-training-image-20260101.12 on debian-13-amd64-20260101-2000 and more words"):
        progress.detail("aws_ofi_nccl: Configure, compile and install the plugin [bold] for " + "each GPU " * 20)
        progress.log.handlers[0]._bar.refresh()  # now, not in a tenth of a second
    print("NEXT", file=sys.stderr)
with progress.step("Boot test"):
    os.kill(os.getpid(), signal.SIGINT)
    signal.pause()
"""
WIDTHS = (120, 80, 40, 24)


@pytest.fixture(scope="module")
def screens():
    """The lines that were drawn at each width, and then those of the interrupt."""
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name not in ("CI", "COLUMNS", "LINES")}
    argv = [sys.executable, "-c", LONG_STEP, *map(str, WIDTHS)]
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env | {"TERM": "xterm"}):
        os.close(theirs)
        drawn = b""
        with suppress(OSError):  # how a terminal says that its other end is closed
            while chunk := os.read(ours, 65536):
                drawn += chunk
    os.close(ours)
    plain = re.sub(r"\x1b\[[0-?]*[@-~]", "", drawn.decode())
    return [re.split(r"[\r\n]+", screen) for screen in plain.split("NEXT")]


@pytest.mark.parametrize("columns", WIDTHS)
def test_a_long_step_keeps_its_spinner_and_clock_and_shows_its_task(screens, columns):
    live = [line for line in screens[WIDTHS.index(columns)] if line.strip() and "done in" not in line]
    titles = [line for line in live if "Bake our" in line]
    assert titles
    assert all(re.match(r"[⠀-⣿] \d:\d\d:\d\d Bake our", line) for line in titles)
    assert any("aws_ofi_nc" in line for line in live)
    assert max(map(len, live)) <= columns


def test_a_step_that_gets_ctrl_c_is_interrupted_and_has_not_failed(screens):
    assert any(line.startswith("Boot test: interrupted after") for line in screens[-1])
    assert not any("failed" in line for line in screens[-1])


PLAY = """
- hosts: localhost
  gather_facts: false
  tasks:
    - {name: Plain, debug: {}}
    - {name: Reboot, debug: {}, when: false}
    - {name: Wanted, debug: {}, when: true}
    - {name: Empty loop, debug: {}, loop: []}
    - {name: Loop of skips, debug: {}, loop: [1, 2], when: item > 2}
    - {name: Loop, debug: {}, loop: [1, 2], when: item > 1}
    - when: false
      block:
        - {name: In a block, debug: {}}
    - {name: Skipped meta, meta: flush_handlers, when: false}
    - {name: Slow, wait_for: {path: "{{ playbook_dir }}/seen", timeout: 120}, when: true}
    - {name: Failing, fail: {}, when: true}
"""


def test_progress_lists_the_tasks_that_run_and_a_slow_one_before_it_ends(project, caplog):
    caplog.set_level(logging.INFO, "bakery")
    env = os.environ | {
        "ANSIBLE_STDOUT_CALLBACK": "bakery",
        "ANSIBLE_CALLBACK_PLUGINS": str(assets.ANSIBLE / "callback_plugins"),
        "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
    }
    argv = [BIN / "ansible-playbook", "-i", "localhost,", "-c", "local", project.write("play.yml", PLAY)]
    log = io.StringIO()
    transcript = Transcript(log)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, env=env, text=True, **pipes) as ansible:
        for line in ansible.stdout:
            transcript.read(line.rstrip("\n"))
            if "Slow" in caplog.messages:
                project.write("seen", "")
    assert caplog.messages == ["Plain", "Wanted", "Loop", "Slow", "Failing"]
    assert "TASK [Reboot]\nskipped\n" in log.getvalue()


@pytest.mark.parametrize(("is_cached", "notes"), [(False, 1), (True, 0)])
def test_a_command_says_once_that_the_local_cloud_is_making_a_base(tmp_path, monkeypatch, caplog, is_cached, notes):
    caplog.set_level(logging.INFO, "bakery")
    layout = Layout(tmp_path)
    layout.bases_under_way.mkdir(parents=True)
    (layout.bases_under_way / "left-by-a-killed-server").touch()
    disks = Disks(layout, tmp_path / "cache", podman=None)
    disks.create_folders()
    place = bases.place_in_cache(tables.shipped().systems["debian13"], disks.cache)
    if is_cached:
        place.mkdir(parents=True)
    told = set()

    def make_while_a_command_looks_on(system, cache, podman):
        control.tell_of_new_bases(layout, told)
        control.tell_of_new_bases(layout, told)
        place.mkdir(parents=True, exist_ok=True)
        return place

    monkeypatch.setattr(bases, "root_filesystem", make_while_a_command_looks_on)
    disks._provide_base("os-debian13")
    control.tell_of_new_bases(layout, set())  # a later command
    assert len(caplog.messages) == notes
    assert all("is making its base image of debian13" in message for message in caplog.messages)
