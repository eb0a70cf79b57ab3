"""Runs one browser in a sandbox that has the system's programs, and no file of the agent or of Hermes.

It reads a request from each line of its input: agent-browser's `arguments`, and the `seconds` that they may
take. Each answer is a line too: agent-browser's `result`, the `screenshot` if one was asked for, and the
`downloads` that have finished. Files are in base64. With a command as its arguments, it runs that instead.
"""

from __future__ import annotations

import base64
import json
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.launcher.authorities import added_authorities
from hermes_stacks.host_agent.sandbox.bwrap import INIT, start
from hermes_stacks.host_agent.sandbox.file_view import system_view

CHROMIUM = (
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/opt/google/chrome/chrome",
)
LARGEST_FILE = 50 * 2**20
_INSIDE = "--inside"
_POLICY_FOLDERS = ("/etc/chromium", "/etc/opt/chrome")
_DOWNLOADS, _SCREENSHOT = Path("/tmp/downloads"), Path("/tmp/screenshot.png")
_STARTS_DOWNLOADS = ("open", "click", "press")
_IDLE_SECONDS, _DOWNLOAD_SECONDS = 900, 60
# Without these, Chromium calls its maker by itself, which would fill the list of denied connections.
_TURNED_OFF = """
    AutofillAddressEnabled AutofillCreditCardEnabled BrowserNetworkTimeQueriesEnabled ComponentUpdatesEnabled
    PasswordManagerEnabled SearchSuggestEnabled TranslateEnabled DefaultSearchProviderEnabled
"""
_TO_NOWHERE = ("--gaia-url=http://localhost:9", "--component-updater=url-source=http://localhost:9")


def _chromium_policy(policy: dict[str, Any]) -> dict[str, Any]:
    pem = ""
    for path in (*added_authorities(), *map(Path, policy["authorities"])):
        with suppress(OSError):
            pem += path.read_text("latin-1")
    certificates = re.findall(r"-----BEGIN CERTIFICATE-----([^-]+)", pem)
    return dict.fromkeys(_TURNED_OFF.split(), False) | {
        "URLBlocklist": ["file://*", "chrome://*", "devtools://*"],
        "CACertificates": ["".join(each.split()) for each in certificates],  # it has a store of its own
        "AlwaysOpenPdfExternally": True,  # so that a PDF becomes a file that the agent can read
        "BrowserSignin": 0,
        "SafeBrowsingProtectionLevel": 0,
    }


def _encoded(path: Path) -> str | None:
    """Takes a file away, and returns it in base64, or None if it is too large."""
    content = path.read_bytes() if path.stat().st_size <= LARGEST_FILE else None
    path.unlink()
    return None if content is None else base64.b64encode(content).decode()


def _finished_downloads() -> dict[str, str | None]:
    def unfinished() -> list[Path]:
        return [path for path in _DOWNLOADS.iterdir() if path.suffix == ".crdownload" or path.name[0] == "."]

    deadline = time.monotonic() + _DOWNLOAD_SECONDS
    with suppress(FileNotFoundError):  # one has finished
        while (
            any(path.stat().st_size <= LARGEST_FILE for path in unfinished()) and time.monotonic() < deadline
        ):
            time.sleep(0.1)
    files = sorted(_DOWNLOADS.iterdir())
    waiting = [path for path in unfinished() if path.stat().st_size <= LARGEST_FILE]
    return {path.name: _encoded(path) for path in files if path.exists() and path not in waiting}


def _answer(driver: str, arguments: list[str], seconds: float) -> dict[str, Any]:
    is_screenshot = arguments[0] == "screenshot"
    command = [driver, "--json", *arguments, *([str(_SCREENSHOT)] if is_screenshot else [])]
    with tempfile.TemporaryFile("w+", errors="replace") as output:  # its daemon would hold a pipe open
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=seconds)
            output.seek(0)
            result = json.loads((said := output.read()).rstrip().rpartition("\n")[2])
        except subprocess.TimeoutExpired:
            result = {"success": False, "error": f"The browser did not answer within {seconds:.0f} seconds."}
        except ValueError:
            result = {"success": False, "error": said[-500:]}
    if arguments[0] in _STARTS_DOWNLOADS:
        time.sleep(0.3)
    screenshot = _encoded(_SCREENSHOT) if is_screenshot and _SCREENSHOT.exists() else None
    return {"result": result, "screenshot": screenshot, "downloads": _finished_downloads()}


def _serve(driver: str) -> None:
    for folder in (Path(above, "policies/managed") for above in _POLICY_FOLDERS):
        folder.mkdir(parents=True)
        (folder / "hermes-stacks.json").write_text(os.environ["CHROMIUM_POLICY"])
    _DOWNLOADS.mkdir()
    # Chromium's own sandbox needs a user namespace inside ours, which some hosts forbid.
    if subprocess.run(
        ["unshare", "--user", "--map-root-user", "--pid", "--fork", "true"], capture_output=True
    ).returncode:
        os.environ["AGENT_BROWSER_ARGS"] += ",--no-sandbox"
    while select.select([0], [], [], _IDLE_SECONDS)[0] and (line := sys.stdin.readline()):
        answer = _answer(driver, **(request := json.loads(line)))
        if request["arguments"][0] == "open" and "ERR_NETWORK_CHANGED" in str(answer["result"].get("error")):
            answer = _answer(driver, **request)  # the sandbox has only now got its IPv6 address
        print(json.dumps(answer), flush=True)


def _start(script: Path, command: list[str]) -> None:
    policy = json.loads(script.with_suffix(".json").read_text("utf-8"))
    if not (chromium := next(filter(os.path.exists, CHROMIUM), None)):
        raise OSError("Chromium is missing. Run `up`")
    view, inside = system_view(), Path(INIT).with_name(script.name)
    view.show(os.path.dirname(chromium))
    view.hide_sockets()
    view.empty(*_POLICY_FOLDERS)
    view.bind(script, inside, writable=False)
    view.bind(policy["driver"], driver := inside.with_name("agent-browser"), writable=False)
    variables = {
        "HOME": "/tmp",
        "CHROMIUM_POLICY": json.dumps(_chromium_policy(policy)),
        "AGENT_BROWSER_EXECUTABLE_PATH": chromium,
        "AGENT_BROWSER_DOWNLOAD_PATH": str(_DOWNLOADS),
        "AGENT_BROWSER_ARGS": ",".join(["--disable-dev-shm-usage", *_TO_NOWHERE]),
        **({"AGENT_BROWSER_PROXY": policy["proxy"]} if policy["proxy"] else {}),
    }
    serve = [os.path.realpath(sys.executable), "-IS", str(inside), _INSIDE, str(driver)]
    start(script, policy | {"workdir": "/tmp", "limits": {}}, view, variables, command or serve)


def main() -> None:
    try:
        _serve(sys.argv[2]) if sys.argv[1:2] == [_INSIDE] else _start(Path(sys.argv[0]), sys.argv[1:])
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"hermes-stacks: the browser's sandbox failed: {error}")
