"""When `bakery shell` asks the node for a terminal."""

import sys

import pytest

from bakery.cluster import visit
from bakery.remote.ssh import Host


@pytest.mark.parametrize(
    ("command", "terminals", "flag"),
    [(None, ["stdin"], "-t"), (None, ["stdout"], "-T"), ("ls", ["stdin"], "-T"), ("top", ["stdin", "stdout"], "-t")],
)
def test_a_prompt_gets_a_terminal_even_if_its_output_is_piped(monkeypatch, command, terminals, flag):
    for name in ("stdin", "stdout"):
        monkeypatch.setattr(getattr(sys, name), "isatty", lambda name=name: name in terminals)
    assert flag in visit.ssh_command(Host("127.0.0.1", 22, "admin", None), command)
