"""The user's own job. It has to exit 0, and a number on the last line of its output is its figure."""

import math
import re

from bakery.bench import user_command
from bakery.bench.trial import Measurement, NodeLost, Suite, Trial
from bakery.core import excerpts, redact
from bakery.core.printable import printable, without_colours
from bakery.remote.fleet import Outcome

# A number that stands by itself, which those in `p5`, `1.2.3`, `12:30`, `3/4`, `1,5` and `8k` do not.
_NUMBER = re.compile(
    r"""(?<![\w.+/-])(?<!\d[:,])
    [-+]?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|nan|inf(?:inity)?)
    (?![\w/-]|[.,:]\d)""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
# One that is joined to its unit, as in `250GB/s`. It is not read, but is likelier to be meant than the `8` of `8 GPUs`.
_NUMBER_WITH_UNIT = re.compile(r"(?<![\w.+/-])\d+(?:\.\d+)?(?!e[-+]?\d)[a-z]", re.ASCII | re.IGNORECASE)
_LONGEST_QUOTE = 200


def measure(trial: Trial) -> Measurement:
    """Run the command once."""
    options = trial.options
    assert options.command
    outcome = user_command.run(
        trial.cluster, options.command, options.timeout_seconds, options.env, lambda node, line, _: trial.keep(line)
    )
    if outcome.lost:
        raise NodeLost(f"{outcome}.")
    if not outcome.ok:
        return Measurement([], [failure(outcome)])
    return read(outcome.stdout)


def read(output: str) -> Measurement:
    """The figure in a job's standard output. A last line with several numbers gives none: any would be a guess."""
    line = _last_line(output)
    numbers = _NUMBER.findall(line)
    if len(numbers) != 1 or _NUMBER_WITH_UNIT.search(line):
        return Measurement([])
    figure = float(numbers[0].replace(",", ""))
    if not math.isfinite(figure):
        return Measurement([], [f"The command's figure is no finite number: its last line is {_quoted(line)}."])
    if figure < 0:
        cause = f"The command's figure is below zero: its last line is {_quoted(line)}."
        return Measurement([], [f"{cause} Print one that grows as the job gets better, such as samples a second."])
    return Measurement([{"size": None, "bandwidth": figure}])


def failure(outcome: Outcome) -> str:
    """How a command failed, in sentences."""
    sentence = f"The command failed: {outcome}"
    if outcome.exit_code is None:
        sentence += ", which is its `timeout`"
    if line := _last_line(outcome.stderr) or _last_line(outcome.stdout):
        return f"{sentence}. Its last line is {_quoted(line)}."
    return f"{sentence}."


def _last_line(output: str) -> str:
    """The whole of it, since its end alone could hold one number of several."""
    last_lines = without_colours(output).strip().rpartition("\n")[2].splitlines()
    return last_lines[-1].strip() if last_lines else ""


def _quoted(line: str) -> str:
    return f"`{printable(redact.text(excerpts.beginning(line, _LONGEST_QUOTE)))}`"


SUITE = Suite(measure, unit="", settings=("command_sha256", "env"), figure_is_optional=True)
