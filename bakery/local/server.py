"""The local cloud's process: `python -m bakery.local.server HOME CACHE`."""

import fcntl
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.serving import make_server

from bakery.core import startup
from bakery.core.errors import BakeryError
from bakery.local.ec2.service import Ec2
from bakery.local.gateway import can_listen
from bakery.local.layout import Identity, Layout
from bakery.local.machines import Machines, loopback_address
from bakery.local.moto_box import Moto
from bakery.local.protocol import Refusal, action_name, authenticate
from bakery.local.s3 import S3
from bakery.local.ssm import Ssm
from bakery.local.store import Store

log = logging.getLogger("bakery.local")

# moto's other services stay closed: some would invent instances with public addresses.
_MOTO_SERVICES = ("autoscaling", "iam", "kms", "sts")
_HIGH_SSH_PORT = 2222


class CallLog:
    """A file that lists each kind of call once, with who made it: what an IAM policy would have to allow."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _lines(self) -> set[str]:
        if not self.path.exists():
            return set()
        return set(self.path.read_text().splitlines())

    def add(self, service: str, request: Request) -> None:
        target = request.headers.get("X-Amz-Target", "")
        action = action_name(service, request.method, request.environ["RAW_URI"], target, request.get_data())
        line = f"{_client_name(request)} {service}:{action}"
        if line not in self._lines:
            self._lines.add(line)
            with self.path.open("a") as file:
                file.write(f"{line}\n")


def _client_name(request: Request) -> str:
    agent = request.headers.get("User-Agent", "")
    if "app/bakery" in agent:
        return "bakery"
    if "aws-sdk-go" in agent:
        return "packer"
    return "other"


class Application:
    """The WSGI application, which checks each request's signature and hands it to its service."""

    def __init__(self, layout: Layout, identity: Identity, store: Store, cache: Path) -> None:
        self.identity = identity
        self.calls = CallLog(layout.root / "calls.log")
        self.moto = Moto()
        self.store = store
        self.machines = Machines(self.store, identity, layout, cache)
        self.s3 = S3(self.store, self.moto, layout.root / "objects")
        self.ssm = Ssm(self.store, self.moto, layout.catalog_file)
        self.ec2 = Ec2(self.store, self.machines, self.moto, self.ssm.value, layout)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        request.get_data()  # a body left unread would be taken for the connection's next request
        try:
            response = self._answer(request)
        except Refusal as refusal:
            response = refusal.response(request)
        except Exception as error:
            log.exception("while answering %s", request.get_data()[:80])
            # Not a 500, which clients would retry for a minute.
            words = str(error) if isinstance(error, BakeryError | OSError) else repr(error)
            response = Refusal("LocalCloudError", words).response(request)
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        caller, service = authenticate(request, self.identity)
        self.calls.add(service, request)
        if service in _MOTO_SERVICES:
            return self.moto.forward(caller, service, request)
        handlers = {"ec2": self.ec2.handle, "s3": self.s3.handle, "ssm": self.ssm.handle}
        if service not in handlers:
            raise Refusal("UnsupportedOperation", f"The local cloud has no {service}.")
        return handlers[service](caller, request)


def _listen(port: int) -> socket.socket:
    """Listen at the cloud's earlier port, or at any if another program has taken that."""
    if not can_listen("127.0.0.1", port):
        port = 0
    listener = socket.create_server(("127.0.0.1", port), backlog=256)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(layout: Layout, cache: Path) -> None:
    """Answer requests until SIGTERM comes or the cloud's folder is deleted, and then end the process."""
    os.umask(0o022)
    pid_file = layout.pid_file.open("a")
    fcntl.flock(pid_file, fcntl.LOCK_EX)
    identity = layout.identity()
    listener = _listen(identity.port)
    ssh_port = 22 if can_listen(loopback_address(), 22) else _HIGH_SSH_PORT
    identity = replace(identity, port=listener.getsockname()[1], ssh_port=ssh_port)
    layout.save(identity)

    store = Store(layout.root / "state")
    store.load()
    application = Application(layout, identity, store, cache)
    application.ec2.resume()
    server = make_server("127.0.0.1", identity.port, application, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda number, frame: stopping.set())
    pid_file.truncate(0)
    print(os.getpid(), file=pid_file, flush=True)

    while not stopping.wait(1):
        folder_was_deleted = os.fstat(pid_file.fileno()).st_nlink == 0
        if folder_was_deleted:
            application.machines.abandon()
            os._exit(0)
    server.shutdown()
    application.machines.shut_down()
    pid_file.truncate(0)
    os._exit(0)  # a base that is still being made must not hold the exit up


if __name__ == "__main__":
    startup.collect_less()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        serve(Layout(Path(sys.argv[1])), Path(sys.argv[2]))
    except BakeryError as error:
        sys.exit(str(error))
