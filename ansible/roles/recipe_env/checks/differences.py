"""Compares the environment with the recipe's `env`, which is JSON on standard input. Exits with 1 if they differ."""

import json
import os
import sys


def difference(name: str, wanted: str) -> str:
    """What is wrong with one variable, or nothing."""
    raw = os.environb.get(name.encode())
    if raw is None:
        return f"{name} is not set."
    found = raw.decode(errors="replace")
    entries = wanted.split(":")
    if f"${name}" in entries:
        missing = [entry for entry in entries if entry != f"${name}" and entry not in found.split(":")]
        return f"{name} lacks {':'.join(missing)!a}." if missing else ""
    if name == "PATH":  # the stock ~/.profile adds the user's own folders
        return "" if f":{wanted}:" in f":{found}:" else f"PATH is {found!a}, not {wanted!a}."
    return "" if found == wanted else f"{name} is {found!a}, not {wanted!a}."


def main() -> None:
    differences = [difference(name, wanted) for name, wanted in json.load(sys.stdin).items()]
    if any(differences):
        sys.exit("\n".join(filter(None, differences)))


if __name__ == "__main__":
    main()
