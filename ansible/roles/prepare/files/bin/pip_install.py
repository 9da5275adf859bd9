"""`PYTHON pip_install LIST...`: installs the pinned packages of each list into the env of that Python.

Standard input is a JSON object of the bake's secrets, which a list names as ${NAME}. They reach pip through its
environment, so they are never on the builder's disk or among a process's arguments.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

OPTIONS = "--no-deps --no-cache-dir --disable-pip-version-check --progress-bar=off"
# A pip that does not know a setting passes over its variable, but would refuse its option.
SETTINGS = {"PIP_ROOT_USER_ACTION": "ignore"}


def forget_addresses(secrets: dict[str, str]) -> None:
    """pip notes where a package came from. It leaves out a password, but not a token in the path or the query."""
    for note in Path(sys.prefix).glob("lib/python3*/site-packages/*.dist-info/direct_url.json"):
        origin = json.loads(note.read_text())
        address = origin["url"].partition("?")[0]
        for name, value in secrets.items():
            for spelling in (value, quote(value, safe="")):
                address = address.replace(spelling, f"${{{name}}}")
        if address != origin["url"]:
            note.write_text(json.dumps({**origin, "url": address}))


def main(*lists: str) -> None:
    secrets = json.loads(sys.stdin.read().strip() or "{}")
    retry = os.path.join(os.path.dirname(__file__), "retry")
    for pins in lists:
        argv = [retry, sys.executable, "-m", "pip", "install", *OPTIONS.split(), "-r", pins]
        code = subprocess.call(argv, env={**os.environ, **SETTINGS, **secrets}, stdin=subprocess.DEVNULL)
        if code:
            sys.exit(code)
    forget_addresses(secrets)


if __name__ == "__main__":
    main(*sys.argv[1:])
