"""Files that list hosts: plain addresses, or the host files of Open MPI, DeepSpeed, Horovod and MPICH."""

import re
from collections.abc import Iterator
from pathlib import Path

from bakery.core import files
from bakery.core.errors import BadInput

# No instance type has more GPUs, so a larger number after a colon is more likely a port.
_MOST_SLOTS_AFTER_COLON = 16
_FORM = "Write each host as HOST or HOST slots=N."


def read(path: Path) -> dict[str, int]:
    """Each host in the file's order, with its slots, which are 0 if the file gives none."""
    slots: dict[str, int] = {}
    line_of: dict[str, int] = {}
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        for host, count in _hosts_on(line, f"{path}:{number}"):
            if host in line_of:
                cause = f"{path}:{number}: {host} is also on line {line_of[host]}."
                raise BadInput(cause, "List each host once, with slots=N if it has several GPUs.")
            line_of[host] = number
            slots[host] = count
    if not slots:
        raise BadInput(f"{path}:1: there is no address.", "List the hosts, separated by white space.")
    return slots


def _hosts_on(line: str, place: str) -> list[tuple[str, int]]:
    """The hosts of one line. An option belongs to the host before it."""
    hosts: list[tuple[str, int]] = []
    for word in _words(line):
        option, is_option, value = word.partition("=")
        if not is_option:
            hosts.append(_host(word, place))
        elif not hosts:
            raise BadInput(f"{place}: '{word}' follows no host on its line.", _FORM)
        elif option == "slots":
            hosts[-1] = (hosts[-1][0], _count(value, place))
        elif option not in ("max_slots", "max-slots"):  # it only limits oversubscribing, which bakery never does
            raise BadInput(f"{place}: bakery cannot honour '{word}'.", f"{_FORM} A user and a port are given apart.")
    return hosts


def _words(line: str) -> Iterator[str]:
    before_comment = line.partition("#")[0].lower()
    for word in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", before_comment)):
        yield word.strip("\"'")


def _host(word: str, place: str) -> tuple[str, int]:
    """A host's name, and the slots that MPICH's form HOST:N gives it."""
    if "@" in word:
        raise BadInput(f"{place}: '{word}' names a user.", "List only the host, and give the user apart, as --user.")
    match = re.fullmatch(r"([a-z0-9][a-z0-9_.-]*)(?::(\d{1,5}))?", word, re.ASCII)
    # A resolver would take a bare number for an address, as it takes 8 for 0.0.0.8.
    if match is None or match[1].isdigit():
        raise BadInput(f"{place}: '{word}' is not a host name or address.", _FORM)
    host, after_colon = match.groups()
    if after_colon is None:
        return host, 0
    if int(after_colon) > _MOST_SLOTS_AFTER_COLON:
        cause = f"{place}: in '{word}', {after_colon} may be a port or a number of slots."
        raise BadInput(cause, f"Give a port apart, as --port, or write `{host} slots={after_colon}`.")
    return host, int(after_colon)


def _count(value: str, place: str) -> int:
    if not re.fullmatch(r"\d{1,5}", value, re.ASCII):
        raise BadInput(f"{place}: '{value}' is not a number of slots.", _FORM)
    return int(value)
