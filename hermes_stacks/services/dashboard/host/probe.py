"""Asks the dashboard, as root and as others."""

from __future__ import annotations

import base64
import http.client
import pwd
import socket
from functools import partial

from hermes_stacks.host_agent.protocol import DASHBOARD_PASSWORD, DASHBOARD_USER, dashboard_socket
from hermes_stacks.host_agent.system import users
from hermes_stacks.host_agent.system.env_file import read_env


def _ask(path: str, method: str, target: str, password: str) -> list[object]:
    """Returns an answer's status and beginning. The status is 0 if there was none."""
    login = base64.b64encode(f"{DASHBOARD_USER}:{password}".encode()).decode()
    client = http.client.HTTPConnection("localhost")
    try:
        client.sock = socket.socket(socket.AF_UNIX)
        client.sock.settimeout(120)  # the first request starts Hermes
        client.sock.connect(path)
        client.request(method, target, headers={"Authorization": f"Basic {login}"} if password else {})
        answer = client.getresponse()
        return [answer.status, answer.read(300).decode(errors="replace")]
    except (OSError, http.client.HTTPException) as error:
        return [0, type(error).__name__]
    finally:
        client.close()


def answers(policy: str, home: str, account: str) -> dict[str, list[object]]:
    ask, password = partial(_ask, dashboard_socket(policy)), read_env(home)[DASHBOARD_PASSWORD]
    if not (page := ask("GET", "/", password))[0]:
        return {"page": page}
    others = {"another user": users.STRANGER, "the stack's account": pwd.getpwnam(account).pw_uid}
    return {
        "page": page,
        "no login": ask("GET", "/api/status", ""),
        "a wrong password": ask("GET", "/", f"not-{password}"),
        "change": ask("PUT", "/api/config", password),
        **{name: users.as_user(uid, partial(ask, "GET", "/", "")) for name, uid in others.items()},
    }
