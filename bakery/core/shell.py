"""Shell scripts that live in files, and get their inputs as variables.

A script names its inputs at the top, as in `: "${folder:?}" "${may_be_empty?}"`. That stops it if one is missing,
and tells shellcheck that they are set.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

Input = str | int | bool | Path | Sequence[str]


def script(path: Path, /, **inputs: Input) -> str:
    """The text of a script file, with the inputs assigned right after its #! line.

    Each is quoted, so text stays text. A bool becomes `true` or `false`, and a list becomes a bash array.
    """
    shebang, _, body = path.read_text("utf-8").partition("\n")
    assignments = [f"{name}={_quoted(value)}" for name, value in inputs.items()]
    return "\n".join([shebang, *assignments, body])


def _quoted(value: Input) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | Path):
        return shlex.quote(str(value))
    return f"({shlex.join(value)})"
