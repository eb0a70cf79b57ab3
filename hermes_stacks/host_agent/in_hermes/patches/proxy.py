"""Patches that send through the egress proxy what Hermes would connect to, or look up, by itself."""

from __future__ import annotations

import re
import socket
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

_NEAR = ("localhost", "127.0.0.1")  # reached through account.host_ports


def _tunnel(policy: Policy, host: str, port: int, timeout: Any) -> socket.socket:
    """Opens a connection to the host through the proxy, with CONNECT.

    It avoids http.client, which would read the server's greeting along with the proxy's answer.
    """
    connection, answer = socket.create_connection(tuple(policy["proxy"]), timeout), b""
    connection.sendall(f"CONNECT {host}:{port} HTTP/1.0\r\n\r\n".encode())
    while not answer.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        answer += byte
    if answer.split()[1:2] != [b"200"]:
        connection.close()
        raise ConnectionRefusedError(f"the proxy of account.egress did not connect to {host}")
    return connection


@patch("proxy", "tools.url_safety:is_safe_url")
def _address(policy: Policy, original: Any, url: str, *more: Any, **named: Any) -> Any:
    """Makes Hermes accept a URL whose host name it cannot look up.

    It would refuse such a name, but the account has no DNS, and its proxy judges the address.
    """
    named_host = re.match(r"(?i)https?://((?:[\w-]+\.)+[a-z][a-z-]+)(?::\d+)?(?:[/?#]|$)", url)
    try:
        socket.getaddrinfo(named_host[1] if named_host else "localhost", None)
    except (OSError, UnicodeError):
        return bool(named_host)
    return original(url, *more, **named)


@patch("proxy", "imaplib:IMAP4._create_socket")
def _imap(policy: Policy, original: Any, client: Any, timeout: Any) -> Any:
    is_near = client.host in _NEAR
    return original(client, timeout) if is_near else _tunnel(policy, client.host, client.port, timeout)


@patch("proxy", "smtplib:SMTP._get_socket")
def _smtp(policy: Policy, original: Any, client: Any, host: str, port: int, timeout: Any) -> Any:
    return original(client, host, port, timeout) if host in _NEAR else _tunnel(policy, host, port, timeout)
