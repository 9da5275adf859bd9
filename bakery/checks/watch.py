"""Putting a check's script under the watch of substitutions.sh."""

import re
from pathlib import Path

from bakery.core import shell

# Stands between what bakery puts ahead of a check and what its author wrote.
OWN_SCRIPT = "# The check's own script follows.\n"

_LOOP_CONDITION = re.compile(r"(?m)(?:^|[;&|({]|\b(?:then|else|do))[ \t]*(?:until|while)(\s(?s:.*?)[;\n])\s*do\b")
_LOOP_BODY = re.compile(r"[;\n]\s*do(\s.*?[;\n])\s*done\b", re.DOTALL)
_COMMAND = re.compile(r"(?:\$\([^()]*\)|[^;\n])+")
_OR_TRUE = re.compile(r"(.*)\|\|\s*(?:true\b|:)", re.DOTALL)


def watched(script: str) -> str:
    """The script, made to fail if a substitution in it fails. Done this late, it reaches stored checks too."""
    prelude, _, own = script.rpartition(OWN_SCRIPT)
    watch = shell.script(
        Path(__file__).with_name("substitutions.sh"),
        _bakery_script=own,
        _bakery_waiting="\n".join(_waiting(own)),
        _bakery_allowed="\n".join(_allowed(own)),
    )
    # All on one line, so that bash's messages count the lines as the check's author does.
    return f'eval {_on_one_line(watch + prelude)}; eval "$_bakery_script"'


def _on_one_line(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
    return f"$'{escaped}'"


def _waiting(script: str) -> list[str]:
    """The parts that ask again and again: the condition of a loop, and a loop's body that sleeps."""
    bodies = [body for body in _LOOP_BODY.findall(script) if re.search(r"\bsleep\b", body)]
    return _LOOP_CONDITION.findall(script) + bodies


def _allowed(script: str) -> list[str]:
    """The commands that `|| true` follows."""
    joined = re.sub(r"\\\n|(?<=[|&])[ \t]*\n|[;\n]\s*(?=\})", " ", script)
    return [found[1] for command in _COMMAND.findall(joined) if (found := _OR_TRUE.match(command))]
