"""A `podman` in front of the real one, with a store of its own, that injects a fault into a chosen call."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

FAILURE = "failure"  # the call does nothing, and fails
LOST_ANSWER = "lost-answer"  # it does its work, and fails all the same
# The exit code of an error of Podman's own, by podman-run(1) and podman-exec(1).
_FAILED = 125
# A bake makes dozens of calls, so only the chosen one pays for the start of Python.
_PROGRAM = """#!/bin/sh
case " $* " in *{words}*)
    count=1
    until mkdir {folder}/call-$count 2>/dev/null; do count=$((count + 1)); done
    [ $count != {number} ] || exec {python} -I {this_file} {fault} {folder}/pid {real} "$@"
esac
exec {real} "$@"
"""


@dataclass(frozen=True)
class Stage:
    """The call at which a fault strikes: the `number`th that has these words."""

    words: str
    number: int = 1


@dataclass(frozen=True)
class Store:
    """A store of Podman's in a folder, so that whatever is in it is one test's."""

    folder: Path

    @property
    def podman(self):
        places = [f"--root={self.folder}/root", f"--runroot={self.folder}/run"]
        return [shutil.which("podman"), *places]

    def env(self, folder):
        """The variables with which bakery uses this store. `folder` gets the program."""
        return self._with_program(folder, f'#!/bin/sh\nexec {shlex.join(self.podman)} "$@"\n')

    def run_into(self, fault, stage, project, arguments, folder):
        """Run a command into a fault, which is one of the two above or a signal's number. Gives how it ended."""
        values = {"words": stage.words, "folder": folder, "python": sys.executable, "this_file": __file__}
        quoted = {name: shlex.quote(str(value)) for name, value in values.items()}
        program = _PROGRAM.format(**quoted, number=stage.number, fault=fault, real=shlex.join(self.podman))
        started = project.start(*arguments, env=self._with_program(folder, program))
        (folder / "pid").write_text(str(started.pid))
        done = project.finish(started, code=None)
        print(done.stderr)
        assert (folder / f"call-{stage.number}").exists(), f"the command never reached {stage}"
        return done

    @staticmethod
    def _with_program(folder, text):
        folder.mkdir()
        (folder / "podman").write_text(text)
        (folder / "podman").chmod(0o755)
        return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def strike(fault, pid_file, argv):
    """Make one call, and give its exit code. All but a failure strike as its answer begins, when its work is done."""
    if fault != FAILURE:
        with subprocess.Popen(argv, stdout=subprocess.PIPE, bufsize=0) as call:
            answer = call.stdout.read(1)
            if fault == LOST_ANSWER:
                call.kill()
            else:
                os.kill(int(Path(pid_file).read_text()), int(fault))
                while answer:
                    os.write(sys.stdout.fileno(), answer)
                    answer = call.stdout.read(65536)
                return call.wait()
    print("Error: injected", file=sys.stderr)
    return _FAILED


if __name__ == "__main__":
    sys.exit(strike(sys.argv[1], sys.argv[2], sys.argv[3:]))
