"""Patches by which Hermes's browser tools drive a browser in a sandbox, and never one beside Hermes.

The other end is host_agent/sandbox/browser.py. A page may have taken it over, so its answers are data.
"""

from __future__ import annotations

import base64
import importlib
import inspect
import json
import os
import re
import shlex
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.patches.tools import with_note
from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

TOOLS = [
    f"browser_{name}"
    for name in [
        "navigate",
        "snapshot",
        "click",
        "type",
        "scroll",
        "back",
        "press",
        "get_images",
        "vision",
        "console",
    ]
]
_OLD = "tools.browser_tool"  # which 0.22 has split up
_OWN_OPTIONS = ("--annotate", "--full", "--clear")
_LARGEST_ANSWER = 300 * 2**20
_SPARE_SECONDS = 90  # for a download to finish
# The name is taken with a number if it exists. It prints the path.
_SAVE = """mkdir -p downloads && cd downloads && name={name} && n=1 &&
while [ -e "$name" ] || [ -L "$name" ]; do name=$((++n))-{name}; done &&
base64 -d > "$name" && echo "$PWD/$name"
exit"""
_saved = threading.local()


class Session:
    """One browser, in a sandbox that ends with it."""

    def __init__(self, guard: str) -> None:
        self._lock, self._errors = threading.Lock(), tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [guard], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, cwd="/"
        )

    def ask(self, arguments: list[str], seconds: float) -> dict[str, Any]:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests
        assert answers
        watchdog = threading.Timer(seconds + _SPARE_SECONDS, self.process.kill)
        with self._lock:
            watchdog.start()
            try:
                requests.write(json.dumps({"arguments": arguments, "seconds": seconds}).encode() + b"\n")
                requests.flush()
                answer = dict(json.loads(answers.readline(_LARGEST_ANSWER)))
                return answer | {"result": dict(answer["result"]), "downloads": dict(answer["downloads"])}
            except (OSError, ValueError, TypeError, KeyError):
                self.close()
                said = os.pread(self._errors.fileno(), 500, 0).decode(errors="replace").strip()
                return {
                    "result": _failure(said or "The browser has ended. Open the page again."),
                    "downloads": {},
                }
            finally:
                watchdog.cancel()

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError, ValueError):
            self.process.communicate()


sessions: dict[str, Session] = {}


def _failure(error: str) -> dict[str, Any]:
    return {"success": False, "error": error}


def _save(policy: Policy, name: str, content: object) -> str:
    """Has a command write a download into the workspace, and says how that went."""
    name = re.sub(r"[^\w.,+=@ -]|^[.-]", "_", name)[-100:]
    if not isinstance(content, str):
        return f"{name} was dropped, because it has more than 50 MiB"
    try:
        sandbox = importlib.import_module("tools.file_tools")._get_file_ops(policy["task"]).env
        script = _SAVE.format(name=shlex.quote(name))
        done = sandbox.execute(script, cwd=policy["workdir"], timeout=120, stdin_data=f"{content}\n")
    except Exception as error:  # a sandbox that does not start, for one
        done = {"returncode": 1, "output": str(error)}
    said = str(done["output"]).strip()[-300:]
    return f"{name} could not be saved: {said}" if done["returncode"] else said


@patch("browser", f"{_OLD}_session:_run_browser_command|{_OLD}:_run_browser_command", required=True)
def _browser_command(
    policy: Policy,
    original: Any,
    task_id: str,
    command: str,
    args: list[str] | None = None,
    timeout: float | None = None,
    *_: Any,
    **__: Any,
) -> dict[str, Any]:
    if command == "close":
        if session := sessions.pop(task_id, None):
            session.close()
        return {"success": True, "data": {}}
    words = list(map(str, args or ()))
    if any(re.fullmatch(r"--[a-z][\w-]*(=.*)?|-[phV]", word) for word in words if word not in _OWN_OPTIONS):
        return _failure("Refused: the browser's driver would take that text for one of its options.")
    if command == "open" and not re.match(r"(?i)https?://|about:blank$|[\w.-]+(:\d+)?([/?#]|$)", words[0]):
        return _failure("Refused: the browser opens only http and https addresses.")
    if command == "record":
        return _failure("The browser cannot record here.")
    inspect.unwrap(original).__globals__["_get_session_info"](task_id)  # so that Hermes closes it when idle
    if task_id not in sessions or sessions[task_id].process.poll() is not None:
        sessions[task_id] = Session(policy["browser"]["guard"])
    path = words.pop() if command == "screenshot" else ""
    answer = sessions[task_id].ask([command, *words], max(timeout or 0, 60))
    result: dict[str, Any] = answer["result"]
    vars(_saved).setdefault("files", []).extend(_save(policy, *each) for each in answer["downloads"].items())
    if answer["downloads"] and "ERR_ABORTED" in str(result.get("error")):  # the address was a file's
        return {"success": True, "data": {}}
    if path and result.get("success"):
        if not answer.get("screenshot"):
            return _failure("The page is too large for a screenshot.")
        Path(path).write_bytes(base64.b64decode(answer["screenshot"]))
        result["data"] = {**result["data"], "path": path}  # Hermes would read any path that it is given
    return result


@patch("browser", "tools.registry:ToolRegistry.dispatch")
def _downloads(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes a tool's result say where the browser's downloads went."""
    result = original(*given, **named)
    files = vars(_saved).pop("files", None)
    return with_note(result, "downloads", files) if files else result


@patch("browser", "tools.registry:ToolRegistry.register")
def _browser_offer(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes offer the tools, whose programs it cannot see. A screenshot is of use to any model."""
    return original(*given, **named | ({"check_fn": None} if named.get("name") in TOOLS else {}))


@patch("browser", f"{_OLD}_cloud:_is_local_backend|{_OLD}:_is_local_backend")
def _browser_addresses(policy: Policy, original: Any) -> Any:
    """Makes Hermes leave private addresses to the stack's network rules, which may list one."""
    return policy["browser"]["is_filtered"] or original()


@patch("browser", f"{_OLD}_session:_browser_in_sandbox")
def _browser_place(policy: Policy, original: Any) -> bool:
    """Keeps Hermes 0.22 from looking for the browser and its screenshots in the commands' sandbox."""
    return False


@patch("isolated", f"{_OLD}_session:_create_local_session|{_OLD}:_create_local_session")
def _no_browser_beside_hermes(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes refuse a Chromium that the host happens to have, which could open Hermes's home."""
    if not policy.get("browser"):
        raise RuntimeError("this stack has no browser of its own. Add `browser` to `agent.toolsets`.")
    return original(*given, **named)
