"""Which program runs a script, by its first line."""

from pathlib import PurePosixPath

BASH = "bash"
_RUN_BY_BASH = ("bash", "sh", "dash")


def interpreter(text: str) -> list[str]:
    """The program and its options. Bash stands in for `sh`, since it alone can say at which line a script failed."""
    first_line = text.partition("\n")[0]
    words = first_line.removeprefix("#!").split()
    if not first_line.startswith("#!") or not words:
        return [BASH]
    program, *options = words
    if PurePosixPath(program).name == "env":
        named = [word for word in options if word != "-S"]
        program, *options = named or [BASH]
    if PurePosixPath(program).name in _RUN_BY_BASH:
        return [BASH, *(option for option in options if option not in ("-", "--"))]
    return words
