"""Retries of a download, against a server on loopback."""

import hashlib
import io
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bakery.core import download
from bakery.core.errors import BakeryError

BODY = b"x" * (3 << 20)


@pytest.fixture
def server(monkeypatch):
    """It takes its answers from `server.answers`: a status, or `torn` for a body that breaks off."""
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = self.server.answers.pop(0)
            if answer not in (200, "torn"):
                self.send_error(answer)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(BODY[:-1] if answer == "torn" else BODY)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.url = f"http://127.0.0.1:{listening.server_port}/file"
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield listening
        listening.shutdown()


@pytest.mark.parametrize("fault", ["torn", 503])
def test_a_passing_fault_is_retried_and_leaves_no_bytes_behind(server, fault):
    server.answers = [fault, fault, 200]
    sink = io.BytesIO()
    assert download.fetch(server.url, sink) == hashlib.sha256(BODY).hexdigest()
    assert sink.getvalue() == BODY


def test_the_third_fault_is_the_last(server):
    server.answers = [503, 503, 503, 200]
    with pytest.raises(BakeryError, match="503"):
        download.fetch(server.url)


def test_a_refusal_is_not_retried(server):
    server.answers = [404, 200]
    with pytest.raises(BakeryError, match="404"):
        download.fetch(server.url)


def test_the_error_does_not_show_a_token(server):
    server.answers = [403]
    with pytest.raises(BakeryError) as caught:
        download.fetch(f"{server.url}?token=hunter2")
    assert "hunter2" not in str(caught.value)
