"""What a failure of Podman's makes of a container's bake: no image is left, and no check or role is blamed."""

import asyncio
import io
import os

import pytest

from bakery.bake.oci.builder import Builder
from bakery.bake.transcript import AnsibleTranscript, FailedTask
from bakery.containers import podman, stored
from bakery.containers.sandbox import Sandbox
from bakery.containers.unnamed import UnnamedImages
from bakery.core.errors import BakeryError

# As `podman exec --interactive box COMMAND...`, on this machine.
RUNS_THE_COMMAND = 'while [ "$1" != box ]; do shift; done; shift; exec "$@"'


@pytest.fixture
def podman_does(project, monkeypatch):
    def install(script):
        program = project.write("bin/podman", f'#!/bin/sh\ncase "$*" in *"container exists"*) exit; esac\n{script}')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def execute(command):
    return asyncio.run(Sandbox("box").execute(command, b"given", 60))


@pytest.mark.parametrize("code", [0, 1, 125, 255])
def test_a_command_keeps_its_output_and_any_exit_code(podman_does, code):
    podman_does(RUNS_THE_COMMAND)
    assert execute(f"cat; exit {code}") == (code, "given")


@pytest.mark.parametrize("ending", ["exit 125", "exit 255", "kill -9 $$"])
def test_a_failure_of_podman_is_no_exit_code_of_the_command(podman_does, ending):
    podman_does(f"echo Error: database is locked >&2; {ending}")
    with pytest.raises(BakeryError, match=r"(?s)Podman failed.*database is locked"):
        execute("true")


def test_the_images_of_a_bake_are_removed_without_their_answers_unless_they_got_a_name(monkeypatch):
    unnamed = UnnamedImages()
    label, mark = unnamed.commit_option.removeprefix("--change=LABEL ").split("=")
    unnamed.expect("loaded")
    unnamed.expect("tagged")
    unnamed.expect("never loaded")
    listed = [
        {"Id": "committed", "Labels": {label: mark}},
        {"Id": "loaded", "Labels": None},
        {"Id": "tagged", "Labels": None, "Names": ["localhost/bakery/web:1"]},
        {"Id": "another bake's", "Labels": {label: UnnamedImages().mark}},
    ]
    removed = []
    monkeypatch.setattr(stored, "listed", lambda: listed)
    monkeypatch.setattr(podman, "run", lambda *arguments, **_: removed.append(arguments[-1]))
    unnamed.remove()
    assert removed == ["committed", "loaded"]


def test_a_removal_that_fails_names_the_prune_and_hides_no_error(podman_does, caplog):
    podman_does("exit 125")
    UnnamedImages().remove()
    assert "`podman image prune`" in caplog.text


@pytest.mark.parametrize(("is_unreachable", "remedy"), [(True, "Try again."), (False, "Correct it or the recipe.")])
def test_a_builder_that_does_not_answer_is_no_fault_of_the_task(is_unreachable, remedy):
    transcript = AnsibleTranscript(io.StringIO())
    transcript.failed_task = FailedTask("Install", "EOF on stream", is_unreachable)
    assert Builder(Sandbox("box"), None, None, transcript, None)._failure().remedy == remedy


def test_a_command_that_is_cancelled_as_it_starts_lets_the_program_end(project, podman_does):
    podman_does(RUNS_THE_COMMAND)
    script = """
        import asyncio
        from bakery.containers.sandbox import Sandbox

        async def another_check_fails():
            starting = asyncio.create_task(Sandbox("box").execute("true", b"", 60))
            raise SystemError("gave up")

        asyncio.run(another_check_fails())
    """
    assert "gave up" in project.python(script, env={"PATH": os.environ["PATH"]}).stderr
