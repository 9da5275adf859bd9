"""TCP from one node to another, for under a second: `receive ADDRESS PORT` there, and `send ADDRESS PORT` here.

ADDRESS is the receiver's. The receiver prints the rate. This runs on any Python 3, with nothing installed.
"""

import os
import socket
import sys
import threading
import time

STREAMS = 4
BUFFER_BYTES = 1 << 20
PATIENCE_SECONDS = 10
# The start is left out: it holds slow start, and what a cap lets through at once.
WARM_UP_SECONDS = 0.15
SHORTEST_SECONDS = 0.35
# A slow link delivers in lumps, so it is watched until enough of them have come.
ENOUGH_BYTES = 4 << 20
LONGEST_SECONDS = 2


def receive(address: str, port: int) -> None:
    server = socket.socket(socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0][0])
    server.bind(("", port))
    server.listen(STREAMS)
    server.settimeout(PATIENCE_SECONDS)
    received = [0] * STREAMS

    def drain(index: int, connection: socket.socket) -> None:
        buffer = bytearray(BUFFER_BYTES)
        while True:
            count = connection.recv_into(buffer)
            if not count:
                return
            received[index] += count

    connections = [server.accept()[0] for _ in range(STREAMS)]
    for index, connection in enumerate(connections):
        threading.Thread(target=drain, args=(index, connection), daemon=True).start()
    time.sleep(WARM_UP_SECONDS)
    started = time.monotonic()
    before = sum(received)
    time.sleep(SHORTEST_SECONDS)
    while sum(received) - before < ENOUGH_BYTES and time.monotonic() - started < LONGEST_SECONDS:
        time.sleep(0.05)
    print((sum(received) - before) * 8 / (time.monotonic() - started), "bit/s", flush=True)
    # Closing the connections with data unread resets them, which ends the sender.
    os._exit(0)


def connect(address: str, port: int) -> socket.socket:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return socket.create_connection((address, port), PATIENCE_SECONDS)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def send(address: str, port: int) -> None:
    data = bytes(BUFFER_BYTES)

    def fill(connection: socket.socket) -> None:
        try:
            while True:
                connection.sendall(data)
        except OSError:
            return

    connections = [connect(address, port) for _ in range(STREAMS)]
    for connection in connections:
        threading.Thread(target=fill, args=(connection,)).start()


if __name__ == "__main__":
    {"receive": receive, "send": send}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
