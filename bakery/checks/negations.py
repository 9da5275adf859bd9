"""Making `! command` count in a check. `set -e` passes over it, so it would decide nothing unless it came last.

Bash itself tells where such a command begins and ends: it parses on its own, and so do braces around it.
"""

import re
import shlex

from bakery.checks.mistakes import syntax_error

_STARTS = re.compile(r"(?:^|[;{()]|&&|\|\||\b(?:then|else|do))[ \t]*(!)[ \t]", re.MULTILINE)
_ENDS = re.compile(r"(?P<escaped>\\.)|(?P<tested>\|\||(?<![<>|])&(?!>))|[;)\n]|[ \t]#|\Z", re.DOTALL)


def made_to_count(script: str) -> str:
    """The script with each `! command` that nothing tests as `{ ! command || negation_failed ...; }`.

    That has the same status, so a condition that holds one is as it was.
    """
    for found in reversed(list(_STARTS.finditer(script))):
        start = found.start(1)
        is_a_command = syntax_error(f"{script[:start]}{{ {script[start:]}") is not None
        if is_a_command:
            script = _with_braces(script, start)
    return script


def _with_braces(script: str, start: int) -> str:
    for end in _ENDS.finditer(script, start):
        before, negation, after = script[:start], script[start : end.start()], script[end.start() :]
        if end["escaped"] or syntax_error(negation) or syntax_error(f"{before}{{ {negation} || false; }}{after}"):
            continue
        if end["tested"]:
            return script
        return f"{before}{{ {negation} || negation_failed {shlex.quote(negation)}; }}{after}"
    return script
