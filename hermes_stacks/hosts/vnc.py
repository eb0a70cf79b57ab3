"""The opening of a VNC connection, as in RFC 6143. Hermes's server has no password, so we ask for one."""

import hmac
import secrets
import socket

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.connection import Process

_VERSION = b"RFB 003.003\n"  # which every viewer speaks, and in which the server chooses the login
_NO_LOGIN, _PASSWORD, _ACCEPTED, _REFUSED = (number.to_bytes(4) for number in (1, 2, 0, 1))


def new_password() -> str:
    """Returns as long a password as VNC takes."""
    return "".join(
        secrets.choice("abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789") for _ in range(8)
    )


def response_to(challenge: bytes, password: str) -> bytes:
    from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES  # slow to load
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

    key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode())  # VNC mirrors each byte
    return Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(challenge)


def admits(viewer: socket.socket, password: str) -> bool:
    viewer.sendall(_VERSION)
    viewer.recv(len(_VERSION), socket.MSG_WAITALL)
    viewer.sendall(_PASSWORD + (challenge := secrets.token_bytes(16)))
    is_right = hmac.compare_digest(viewer.recv(16, socket.MSG_WAITALL), response_to(challenge, password))
    viewer.sendall(_ACCEPTED if is_right else _REFUSED)
    return is_right


def greet(server: Process) -> None:
    if server.stdout.read(len(_VERSION)).startswith(b"RFB "):
        server.stdin.write(_VERSION)
        server.stdin.flush()
        if server.stdout.read(4) == _NO_LOGIN:
            return
    raise StackError("The desktop does not answer. It stops after half an hour without use; run this again.")
