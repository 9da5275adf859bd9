"""Files that list hosts: plain addresses, or the host files of Open MPI, DeepSpeed, Horovod, MPICH and Slurm."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bakery.core import files
from bakery.core.errors import BadInput

# No instance type has more GPUs, so a larger number after a colon is more likely a port.
_MOST_SLOTS_AFTER_COLON = 16
_FORM = "Write each host as HOST or HOST slots=N."


@dataclass
class _Mention:
    """One place where the file names a host."""

    host: str
    line: int
    counts: dict[str, int] = field(default_factory=dict)  # by option: slots and max_slots

    @property
    def slots(self) -> int:
        """As in Open MPI, a host with only a maximum has that many."""
        return self.counts.get("slots", self.counts.get("max_slots", 0))


def read(path: Path) -> dict[str, int]:
    """Each host in the file's order, with its slots, which are 0 if the file gives none."""
    mentions = []
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        mentions += _mentions_on(line, number, f"{path}:{number}")
    if not mentions:
        raise BadInput(f"{path}:1: there is no address.", "List the hosts, separated by white space.")
    if _has_a_line_for_each_slot(mentions):
        return dict(Counter(mention.host for mention in mentions))
    first: dict[str, _Mention] = {}
    for mention in mentions:
        if mention.host in first:
            cause = f"{path}:{mention.line}: {mention.host} is also on line {first[mention.host].line}."
            raise BadInput(cause, "List each host once, with slots=N if it has several GPUs.")
        first[mention.host] = mention
    return {mention.host: mention.slots for mention in mentions}


def _has_a_line_for_each_slot(mentions: list[_Mention]) -> bool:
    """Whether the file is like the output of `srun hostname`. Where only some hosts repeat, that may be a slip."""
    repeats = Counter(mention.host for mention in mentions)
    has_counts = any(mention.counts for mention in mentions)
    return len(repeats) > 1 and min(repeats.values()) > 1 and not has_counts


def _mentions_on(line: str, number: int, place: str) -> list[_Mention]:
    """The hosts of one line. An option belongs to the host before it."""
    mentions = []
    for word in _words(line):
        if "=" not in word:
            mentions.append(_mention(word, number, place))
        elif mentions:
            _add_option(mentions[-1], word, place)
        else:
            raise BadInput(f"{place}: '{word}' follows no host on its line.", _FORM)
    return mentions


def _words(line: str) -> Iterator[str]:
    before_comment = line.partition("#")[0].lower()
    for word in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", before_comment)):
        yield word.strip("\"'")


def _mention(word: str, number: int, place: str) -> _Mention:
    """A host's name, with the slots that MPICH's form HOST:N gives it."""
    if "@" in word:
        raise BadInput(f"{place}: '{word}' names a user.", "List only the host, and give the user with --user.")
    if re.match(r"[\w.-]+\[\d", word):
        remedy = "List each host. `scontrol show hostnames` does that for a Slurm job."
        raise BadInput(f"{place}: '{word}' begins a range of hosts.", remedy)
    match = re.fullmatch(r"([a-z0-9][a-z0-9_.-]*)(?::(\d{1,5}))?", word, re.ASCII)
    # A resolver would take a bare number for an address, as it takes 8 for 0.0.0.8.
    if match is None or match[1].isdigit():
        raise BadInput(f"{place}: '{word}' is not a host name or address.", _FORM)
    host, after_colon = match.groups()
    if after_colon is None:
        return _Mention(host, number)
    if int(after_colon) > _MOST_SLOTS_AFTER_COLON:
        cause = f"{place}: in '{word}', {after_colon} may be a port or a number of slots."
        raise BadInput(cause, f"Give a port with --port, or write `{host} slots={after_colon}`.")
    return _Mention(host, number, {"slots": int(after_colon)})


def _add_option(mention: _Mention, word: str, place: str) -> None:
    name, _, value = word.partition("=")
    option = name.replace("-", "_")
    if option not in ("slots", "max_slots"):
        remedy = f"{_FORM} --user and --port give the user and the port of all hosts."
        raise BadInput(f"{place}: bakery cannot honour '{word}'.", remedy)
    if not re.fullmatch(r"\d{1,5}", value, re.ASCII):
        raise BadInput(f"{place}: '{value}' is not a number of slots.", _FORM)
    if option in mention.counts:
        raise BadInput(f"{place}: the {option} of {mention.host} are given twice.", _FORM)
    mention.counts[option] = int(value)
