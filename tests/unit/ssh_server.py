"""Nodes for unit tests: an SSH server on the loopback, in this process, that runs commands in a folder for each."""

import asyncio
import os
import threading
from contextlib import suppress
from dataclasses import replace

import asyncssh
import pytest

from bakery.remote.fleet import Fleet
from bakery.remote.node import Node
from bakery.remote.ssh import Host


class Server:
    """The user's name picks the home folder, so one server stands for several nodes."""

    def __init__(self, folder):
        self.folder = folder
        self.connections = []
        self.key_file = folder / "login.key"
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)

    def start(self):
        self.folder.mkdir()
        key = asyncssh.generate_private_key("ssh-ed25519")
        key.write_private_key(self.key_file)
        self.key_file.chmod(0o600)
        self.thread.start()
        self.listener = self._wait(self._listen(key))

    def stop(self):
        self._wait(self._close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def node(self, rank=0, **changes):
        name = f"node-{rank}"
        (self.folder / name).mkdir(exist_ok=True)
        port = self.listener.get_port()
        host = Host("127.0.0.1", port, name, self.key_file, known_hosts=self.folder / "known_hosts", alias=name)
        return Node(rank, "worker", f"i-{rank}", f"10.0.0.{rank + 1}", replace(host, **changes))

    def home(self, node):
        return self.folder / node.host.user

    def hang_up_on(self, node):
        for connection in self.connections:
            if connection.get_extra_info("username") == node.host.user:
                self.loop.call_soon_threadsafe(connection.abort)

    def await_hang_ups(self):
        for connection in self.connections:
            self._wait(connection.wait_closed())

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def _listen(self, key):
        return await asyncssh.listen(
            "127.0.0.1",
            port=0,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            authorized_client_keys=asyncssh.import_authorized_keys(key.export_public_key().decode()),
            acceptor=self.connections.append,
            process_factory=self._run,
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, self.folder / channel.get_extra_info("username")),
            encoding=None,
        )

    async def _close(self):
        self.listener.close()
        for connection in self.connections:
            connection.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _run(self, session):
        home = self.folder / session.get_extra_info("username")
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_shell(
            session.command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=home, env=os.environ | {"HOME": str(home)}
        )
        feeding = asyncio.ensure_future(_copy(session.stdin, child.stdin))
        feeding.add_done_callback(lambda _: child.stdin.close())
        await asyncio.gather(_copy(child.stdout, session.stdout), _copy(child.stderr, session.stderr))
        feeding.cancel()
        session.exit(await child.wait())


async def _copy(source, target):
    with suppress(asyncssh.Error):
        while chunk := await source.read(65536):
            with suppress(BrokenPipeError):
                target.write(chunk)


@pytest.fixture
def server(tmp_path):
    running = Server(tmp_path / "server")
    running.start()
    yield running
    running.stop()


@pytest.fixture
def fleet(server):
    opened = Fleet()
    yield opened
    opened.close()
