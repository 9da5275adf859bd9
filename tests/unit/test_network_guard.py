"""The tests' own guard. With AI_NUMERICHOST a look-up sends nothing, even if the guard were broken."""

import socket

import pytest

from tests.guard.sitecustomize import ForbiddenHost

HOST = "example.invalid.amazonaws.com"


def test_the_test_process_cannot_look_up_aws():
    with pytest.raises(ForbiddenHost):
        socket.getaddrinfo(HOST, 443, flags=socket.AI_NUMERICHOST)


def test_a_python_that_a_test_starts_cannot_look_up_aws(project):
    done = project.python(f"import socket; socket.getaddrinfo({HOST!r}, 443, flags=socket.AI_NUMERICHOST)")
    assert f"A test tried to reach {HOST}" in done.stderr
