"""Brings a socket file of a host, or of its sandbox, to a port of this machine's loopback address.

Each connection is a command's input and output, so it needs no forwarding from sshd.
"""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from threading import Thread
from typing import cast

from hermes_stacks.hosts import connection
from hermes_stacks.spec.host import Host

_RELAY = """
import glob, os, socket, sys, threading
far = socket.socket(socket.AF_UNIX); far.connect((glob.glob(sys.argv[1]) or sys.argv[1:])[0])
def send():
    while part := os.read(0, 65536): far.sendall(part)
    os._exit(0)
threading.Thread(target=send, daemon=True).start()
while part := far.recv(65536): sys.stdout.buffer.write(part); sys.stdout.flush()
os._exit(0)
"""


def relay_to(path: str) -> list[str]:
    """Returns the command that connects its input and output to a socket file. The path may have a `*`."""
    return ["python3", "-ISc", _RELAY, path]


@contextmanager
def opened(host: Host, command: Sequence[str]) -> Iterator[connection.Process]:
    process = connection.spawn(host, command)
    try:
        yield process
    finally:
        with suppress(OSError):
            process.stdin.close()
        process.wait()


def join(client: socket.socket, process: connection.Process) -> None:
    """Copies both ways, until either side ends."""

    def send() -> None:
        with suppress(OSError, ValueError), process.stdin:
            while part := client.recv(2**16):
                process.stdin.write(part)
                process.stdin.flush()

    Thread(target=send, daemon=True).start()
    with process.stdout:
        while part := cast(BufferedReader, process.stdout).read1():
            client.sendall(part)
    client.shutdown(socket.SHUT_RDWR)


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Hands each connection to `handle` in a thread, until Ctrl-C."""

    def handle_one(client: socket.socket) -> None:
        with client, suppress(OSError):
            handle(client)

    with suppress(KeyboardInterrupt):
        while True:
            Thread(target=handle_one, args=(listener.accept()[0],), daemon=True).start()
