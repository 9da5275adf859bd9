"""Public addresses: loopback listeners that pass SSH to an instance if its security groups allow it."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

Route = Callable[[str, str], tuple[str, int] | None]


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 18):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def can_listen(address: str, port: int) -> bool:
    try:
        socket.create_server((address, port)).close()
    except OSError:
        return False
    return True


class Gateway:
    """The listeners of one cloud. `route(public, client)` gives the address of an sshd, or None to refuse."""

    def __init__(self, port: int, route: Route) -> None:
        self.port = port
        self.route = route
        self._listeners: dict[str, socket.socket] = {}

    def open(self, address: str) -> None:
        """Listen at a public address."""
        if address not in self._listeners:
            listener = socket.create_server((address, self.port))
            self._listeners[address] = listener
            threading.Thread(target=self._accept, args=(address, listener), daemon=True).start()

    def close(self, address: str) -> None:
        """Stop listening at a public address."""
        if listener := self._listeners.pop(address, None):
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def _accept(self, address: str, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client, (origin, _) = listener.accept()
                threading.Thread(target=self._serve, args=(address, client, origin), daemon=True).start()

    def _serve(self, address: str, client: socket.socket, origin: str) -> None:
        with client, suppress(OSError):
            target = self.route(address, origin)
            if target is None:
                return
            with socket.create_connection(target, timeout=5) as instance:
                instance.settimeout(None)
                for end in (client, instance):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_pump, args=(client, instance), daemon=True).start()
                _pump(instance, client)
