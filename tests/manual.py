"""Reading the manual's pages as a user does: the files that they show, their commands and what those print."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

# A fenced block, with the file's name if the sentence before it ends in one.
_BLOCK = re.compile(r"(?:`(?P<path>[\w./-]+\.\w+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.M | re.S)
_CLOCK = re.compile(r"^\[\d+:\d\d\] ")
# What differs from run to run: ids and hashes, durations, and any other number.
_VARYING = re.compile(r"\b[0-9a-f]{8,}\b|\b(?:\d+[dhms])+\b|\d[\d.]*")


@dataclass(frozen=True)
class File:
    path: str
    text: str


@dataclass(frozen=True)
class Command:
    """A line after `$` in a console block. A comment such as `# exits 2` gives its exit code."""

    line: str
    shown: str

    @property
    def exit_code(self):
        found = re.search(r"# exits (\d+)$", self.line)
        return int(found[1]) if found else 0


def steps_of(page):
    """The page's files and commands, in its order."""
    steps = []
    for block in _BLOCK.finditer(page.read_text()):
        if block["language"] == "console":
            for part in re.split(r"^\$ ", block["text"], flags=re.M)[1:]:
                line, _, shown = part.partition("\n")
                steps.append(Command(line, shown))
        elif block["path"]:
            steps.append(File(block["path"], block["text"]))
    return steps


def files_of(page):
    return {step.path: step.text for step in steps_of(page) if isinstance(step, File)}


def _wording(line):
    return " ".join(_VARYING.sub("N", _CLOCK.sub("", line)).split())


def lines_not_printed(shown, printed):
    """The lines of a page that the output lacks, or has in another order. Ids, times and figures may differ."""
    remaining = [_wording(line) for line in printed.splitlines()]
    missing = []
    for line in shown.splitlines():
        if line.strip() in ("", "..."):
            continue
        if _wording(line) in remaining:
            remaining = remaining[remaining.index(_wording(line)) + 1 :]
        else:
            missing.append(line)
    return missing


class Terminal:
    """Follows a page's steps in a project's folder. As in one shell, `cd` holds for the later steps."""

    def __init__(self, project):
        self.folder = project.dir
        self._folder_note = project.home / "folder"
        # The page must give --local itself.
        self._env = {name: value for name, value in project.env.items() if name != "BAKERY_LOCAL"}

    def save(self, file):
        path = self.folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file.text)

    def run(self, command):
        """Run the command, require its exit code, and give all that it printed."""
        script = f'{command.line}\ncode=$?\nprintf %s "$PWD" >"$1"\nexit $code'
        done = subprocess.run(
            ["bash", "-c", script, "bash", self._folder_note],
            cwd=self.folder,
            env=self._env | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        assert done.returncode == command.exit_code, f"$ {command.line}\n{done.stdout}"
        self.folder = Path(self._folder_note.read_text())
        return done.stdout

    def follow(self, page):
        """Take each step of the page. Gives each command with what it printed, which pytest shows on a failure."""
        transcript = []
        for step in steps_of(page):
            if isinstance(step, File):
                self.save(step)
                continue
            printed = self.run(step)
            print(f"$ {step.line}\n{printed}", end="")
            transcript.append((step, printed))
        return transcript
