"""Patches that put Hermes's dashboard behind a login, on the socket that systemd gives it as standard input.

Hermes's own login leaves some paths open, and is off on loopback. So every request passes ours first.
"""

from __future__ import annotations

import base64
import hmac
import importlib
import inspect
import json
import re
from functools import partial
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch
from hermes_stacks.host_agent.protocol import DASHBOARD_PASSWORD, DASHBOARD_USER
from hermes_stacks.host_agent.system.env_file import read_env

SEALED = (
    "This agent is managed by hermes-stacks, so the dashboard cannot change that. Change it in the stack "
    "file, and run `hermes-stacks up`."
)
_NO_FILES = (
    "The dashboard cannot show the agent's files, which are in its sandbox. Use `hermes-stacks shell`."
)
# What is the agent's data, and no setting. Every other change is refused, a later Hermes's too.
_CHANGES = re.compile(
    r"(DELETE|PATCH) /api/sessions/[^/]+|POST /api/sessions/(bulk-delete|prune)"
    r"|DELETE /api/cron/jobs/[^/]+|POST /api/cron/jobs/[^/]+/(pause|resume)"
    r"|POST /api/pairing/(approve|revoke|clear-pending)"
)
# These would show Hermes's home, with its secrets.
_FILES = re.compile(r"/api/(files|fs|git|ops/backup)(/.*)?", re.DOTALL)
_FOR_US = (b"host", b"authorization")


async def _refuse(send: Any, status: int, detail: str) -> None:
    headers = [(b"content-type", b"application/json")]
    headers += [(b"www-authenticate", b'Basic realm="Hermes", charset="UTF-8"')] if status == 401 else []
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps({"detail": detail}).encode()})


async def _pass_on(send: Any, message: dict[str, Any]) -> None:
    """Sends a part of Hermes's answer. On a 401 of Hermes's own, a browser would forget our login."""
    await send({**message, "status": 403} if message.get("status") == 401 else message)


class Guarded:
    """An ASGI application that passes on only the requests that have the login, and change no setting."""

    def __init__(self, app: Any, password: str) -> None:
        self._app = app
        self._login = b"Basic " + base64.b64encode(f"{DASHBOARD_USER}:{password}".encode())

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] != "http":  # its sockets carry a terminal and a console
            await send({"type": "websocket.close", "code": 1008})
        elif not hmac.compare_digest(dict(scope["headers"]).get(b"authorization", b""), self._login):
            await _refuse(send, 401, "The dashboard needs its login.")
        elif _FILES.fullmatch(scope["path"]):
            await _refuse(send, 403, _NO_FILES)
        elif scope["method"] not in ("GET", "HEAD") and not _CHANGES.fullmatch(
            f"{scope['method']} {scope['path']}"
        ):
            await _refuse(send, 403, SEALED)
        else:
            headers = [
                (b"host", b"127.0.0.1"),
                *(each for each in scope["headers"] if each[0] not in _FOR_US),
            ]
            await self._app(
                {**scope, "headers": headers, "client": ("127.0.0.1", 0)}, receive, partial(_pass_on, send)
            )


@patch("dashboard", "hermes_cli.web_server:start_server", required=True)
def _dashboard_login(policy: Policy, original: Any, *given: Any, **named: Any) -> None:
    app = inspect.unwrap(original).__globals__["app"]
    app.state.auth_required, app.state.bound_host = False, "127.0.0.1"
    guarded = Guarded(app, read_env(policy["home"])[DASHBOARD_PASSWORD])
    importlib.import_module("uvicorn").run(guarded, fd=0, log_level="warning", timeout_graceful_shutdown=2)


@patch("dashboard", "hermes_cli.mcp_startup:start_background_mcp_discovery")
def _dashboard_servers(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Keeps the dashboard, which runs no turn, from starting each MCP server a second time."""
    return None if "dashboard" in named.get("thread_name", "") else original(*given, **named)
