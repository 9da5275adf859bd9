"""Mistakes in the script of a user's check, which would otherwise show only after the bake, or never."""

import difflib
import re
from collections.abc import Collection

from bakery.core import process, progress
from bakery.core.errors import BadInput


def require_none(script: str, variables: Collection[str], place: str) -> None:
    """Refuse a script that is empty, that bash cannot parse, or that misspells a variable. Warn of Jinja in it."""
    if not re.search(r"^\s*[^#\s]", script, re.MULTILINE):
        raise BadInput(f"{place}: `run` has no command, so the check could never fail.", "Write one, or remove it.")

    for name in re.findall(r"\{\{\s*(\w+)\s*\}\}", script):
        if name in variables:  # only a warning, since a check may look for those very characters
            progress.warn(f"{place}: `run` is shell, so {{{{ {name} }}}} is not expanded. Write ${name}.")

    for name in _never_set(script):
        near = difflib.get_close_matches(name, variables, n=1, cutoff=0.9)
        if near and name not in variables:
            raise BadInput(f"{place}: there is no variable ${name}.", f"Did you mean ${near[0]}?")

    if cause := syntax_error(script):
        raise BadInput(f"{place}: bash cannot parse `run`, at its {cause}.", "Correct the script.")


def syntax_error(script: str) -> str | None:
    """What bash says of a script that it cannot parse. Nothing is run."""
    parsed = process.run(["env", "LC_ALL=C", "bash", "-n", "-O", "extglob"], check=False, stdin=script)
    # For a mistake inside `[[ ]]`, bash 5.2 prints the error and still exits 0.
    errors = [line for line in parsed.stderr.splitlines() if re.match(r"bash: line \d+: (?!warning: )", line)]
    if errors:
        return errors[0].removeprefix("bash: ")
    return "end" if parsed.returncode else None


def _never_set(script: str) -> list[str]:
    """The variables that the script reads without a fallback, and names nowhere else, as it would to set them."""
    read = re.findall(r"\$(\w+)", script) + re.findall(r"\$\{(\w+)\}", script)
    return [name for name in read if not re.search(rf"(?<![\w${{]){name}\b", script)]
