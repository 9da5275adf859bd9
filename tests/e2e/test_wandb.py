"""What wandb keeps of a run, and when it goes online.

The only W&B servers here are on loopback, and refuse everybody or never answer.
"""

import base64
import json
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bakery import tracking
from bakery.core import settings
from bakery.registry.images import Image
from bakery.registry.verdicts import Verdict
from bakery.release import wandb_run
from tests.project import BIN
from tests.scripted import ami
from tests.unit import documents

KEY = "1" * 40


@pytest.fixture
def server(project, monkeypatch):
    """It is also the proxy for all other hosts, so that a mistake shows here and reaches nobody."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path, self.headers.get("Authorization")))
            self.send_error(401)

        do_GET = do_POST = do_CONNECT = refuse

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
        listening.url, listening.requests = f"http://127.0.0.1:{listening.server_port}", requests
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), listening.url)
        proxies |= dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
        for name, value in (proxies | {"HOME": str(project.home)}).items():
            monkeypatch.setenv(name, value)
            project.env[name] = value
        for name in ("WANDB_MODE", "NETRC"):
            monkeypatch.delenv(name, raising=False)
            project.env.pop(name, None)
        yield listening
        listening.shutdown()


def record(project, **flags):
    tracking.record(settings.load(home=project.state, **flags), tracking.Run("bake", "n", "g", {"a": 1}))


def wandb_login(project, *options):
    argv = [BIN / "wandb", "login", "--no-verify", *options, KEY]
    subprocess.run(argv, env=project.env | {"WANDB_SILENT": "true"}, check=True, capture_output=True)


def test_a_login_to_a_server_of_ones_own_sends_the_run_there_and_a_refusal_keeps_it(project, server, caplog):
    wandb_login(project, "--host", server.url)
    server.requests.clear()
    record(project, wandb_timeout="10m")
    assert ("POST", "/graphql", f"Basic {base64.b64encode(f'api:{KEY}'.encode()).decode()}") in server.requests
    assert "Logging offline instead" in caplog.text
    assert [run.config["a"] for run in project.wandb_runs()] == [1]


@pytest.mark.parametrize("host", ["api.forge.coreweave.com", "api.wandb.ai"])
def test_a_key_that_wandb_login_stored_for_its_default_host_counts(project, server, host):
    """wandb 0.32 writes the first host, and earlier releases wrote the second."""
    (project.home / ".netrc").write_text(f"machine {host}\n  login user\n  password {KEY}\n")
    script = "from bakery.tracking import writer; print(writer.choose_mode())"
    assert project.python(script, {"WANDB_SILENT": "true"}).stdout == "online\n"
    assert server.requests == []


def test_an_identity_token_counts(project, server):
    env = {"WANDB_IDENTITY_TOKEN_FILE": str(project.write("token", "jwt")), "WANDB_BASE_URL": server.url}
    script = "from bakery.tracking import writer; print(writer.choose_mode())"
    assert project.python(script, env | {"WANDB_SILENT": "true"}).stdout == "online\n"


def test_without_credentials_a_run_is_kept_offline_quietly_whatever_the_timeout(project, server, monkeypatch, caplog):
    monkeypatch.setenv("WANDB_API_KEY", "")
    (project.home / ".netrc").write_text(f"machine other.example.invalid login user password {KEY}\n")
    record(project, wandb_timeout="1s")
    assert [entry for entry in caplog.records if entry.levelname == "WARNING"] == []
    assert [run.config["a"] for run in project.wandb_runs()] == [1]
    assert server.requests == []


def test_a_wandb_that_hangs_costs_only_its_timeout_and_the_run_is_kept_offline(project, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        record(project, wandb_timeout="3s")
    assert "did not answer within 3s" in caplog.text
    assert [run.config["a"] for run in project.wandb_runs()] == [1]


def test_wandb_keeps_a_gates_figures_as_numbers_and_its_pairs_and_nodes_as_tables(project, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    image = Image.of(ami("ami-00000001", "web-20260101.2"), "us-east-1")
    found = {"comparison": documents.comparison(), "health": [documents.node(0), documents.node(1, "It is slow.")]}
    verdict = Verdict(**documents.verdict(gate={"suite": "nccl", "floor": 26}, gate_name="p5", **found))
    wandb_run.record(settings.load(home=project.state), image, None, verdict)
    run = project.last_wandb_run()
    assert run.summary.items() >= {"floor": 26, "margin": 0.05, "ratio": 0.99, "low": 0.98, "high": 1.03}.items()
    assert run.config["gate_name"] == "p5"
    tables = {path.name.split("_")[0]: json.loads(path.read_text()) for path in run.folder.glob("**/*.table.json")}
    assert tables["pairs"]["data"][1] == [2, 57, 60, 0.95]
    assert tables["health"]["data"][1] == [1, "i-00000001", False, "It is slow.", "", "not tried"]
