"""Holds the keys of `agent.git.ssh` in an ssh-agent, outside every sandbox.

The keys come as JSON on standard input. Each is bound to its servers' host keys, so it logs in nowhere else.
Commands talk to a socket of ours, which passes on only what a login needs. The program goes into the
background once it is ready, and ends when its keys are deleted or one of its sockets is no longer as it was.
"""

from __future__ import annotations

import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

SCRIPT, POLICY, SECRETS = "git-agent", "git-agent.json", "git-secrets"  # in the policy folder
MOUNTED, SOCKET = "/run/hermes-stacks-git", "agent"
# From OpenSSH's PROTOCOL.agent: to list the keys, to sign, and to bind a connection to a server.
_REQUESTS = (b"\x0b", b"\x0d", b"\x1b\0\0\0\x18session-bind@openssh.com")
_LIST_KEYS, _KEYS, _FAILURE = b"\0\0\0\x01\x0b", b"\x0c", b"\0\0\0\x01\x05"
_ANSWERS_IN = 10  # seconds
_LARGEST, _MOST_CLIENTS, _PR_SET_DUMPABLE = 256 * 1024, 64, 4
_RECONNECT_SECONDS = 8  # a firewall on the target may limit the rate of logins
_PATH = "/usr/local/bin:/usr/bin:/bin"


def _message(stream: BinaryIO) -> bytes:
    head = stream.read(4)
    size = int.from_bytes(head, "big")
    return head + stream.read(size) if 0 < size <= _LARGEST else b""


def _relay(client: socket.socket, inner: str, room: threading.Semaphore) -> None:
    with suppress(OSError), client, socket.socket(socket.AF_UNIX) as agent:
        agent.connect(inner)
        with client.makefile("rb") as requests, agent.makefile("rb") as answers:
            while request := _message(requests):
                if is_allowed := request.startswith(_REQUESTS, 4):
                    agent.sendall(request)
                client.sendall(_message(answers) if is_allowed else _FAILURE)
    room.release()


def _accept(listener: socket.socket, inner: str) -> None:
    room = threading.Semaphore(_MOST_CLIENTS)
    while room.acquire():
        threading.Thread(target=_relay, args=(listener.accept()[0], inner, room), daemon=True).start()


def _add_keys(keys: dict[str, str], host_keys: dict[str, list[str]], inner: str) -> None:
    for name, key in keys.items():
        with tempfile.NamedTemporaryFile("w", dir="..") as known:
            known.writelines(f"server {each}\n" for each in host_keys[name])
            known.flush()
            text = "".join(f"{line.strip()}\n" for line in key.lstrip("\ufeff").strip().splitlines())
            command = ["ssh-add", "-q", "-H", known.name, "-h", "server", "-"]
            variables = {"PATH": _PATH, "SSH_AUTH_SOCK": inner}
            if subprocess.run(command, input=text, env=variables, text=True, capture_output=True).returncode:
                print(f"{name} is no private key, or has a passphrase.", file=sys.stderr, flush=True)


def _started(
    ending: ExitStack, command: list[str], output: int, errors: int | None
) -> subprocess.Popen[bytes]:
    variables = {"PATH": _PATH}
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=variables)
    ending.callback(process.terminate)
    return process


def _sockets(folder: str, inner: str) -> list[tuple[int, int]]:
    """Identifies the socket that commands find, and the one behind it."""
    return [(each.st_ino, each.st_mode) for each in map(os.stat, (f"{folder}/{SOCKET}", inner))]


def _serve(policy: dict[str, Any], keys: dict[str, str], secrets: Path, ready: int) -> None:
    Path(policy["folder"]).mkdir(exist_ok=True)
    os.chdir(policy["folder"])  # a socket's path has room for 100 bytes
    os.chmod(".", 0o755)  # for an image with a user of its own. The folder above is the account's alone.
    inner, listener = f"../git-{os.urandom(4).hex()}", socket.socket(socket.AF_UNIX)
    with ExitStack() as ending, ExitStack() as tunnels:
        agent = _started(ending, ["ssh-agent", "-D", "-a", inner], subprocess.PIPE, None)
        if not (agent.stdout and agent.stdout.readline()):
            sys.exit("ssh-agent did not start.")
        _add_keys(keys, policy["host_keys"], inner)
        Path(SOCKET).unlink(missing_ok=True)
        listener.bind(SOCKET)
        os.chmod(SOCKET, 0o666)
        listener.listen()
        threading.Thread(target=_accept, args=(listener, inner), daemon=True).start()
        own, tunnel, due = _sockets(policy["folder"], inner), None, 0.0
        os.write(ready, b"1")
        with suppress(FileNotFoundError):
            while agent.poll() is None and secrets.exists() and _sockets(policy["folder"], inner) == own:
                if policy["tunnel"] and (not tunnel or tunnel.poll() is not None) and time.monotonic() > due:
                    tunnels.close()
                    tunnel = _started(tunnels, policy["tunnel"], subprocess.DEVNULL, subprocess.DEVNULL)
                    due = time.monotonic() + _RECONNECT_SECONDS
                time.sleep(1)


def offers_a_key(folder: str) -> bool:
    """Asks for the list of keys, as a command would. It changes to the folder."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as answers:
        os.chdir(folder)
        client.settimeout(_ANSWERS_IN)
        client.connect(SOCKET)
        client.sendall(_LIST_KEYS)
        answer = _message(answers)
        return answer[4:5] == _KEYS and any(answer[5:9])  # the number of keys
    return False


def ensure_running(policy_folder: Path, folder: str) -> None:
    """Starts the agent of a stack in your own account, which has no service, unless a current one answers."""
    os.chdir(folder)
    with suppress(OSError), socket.socket(socket.AF_UNIX) as client:
        client.connect(SOCKET)
        changed = max((policy_folder / name).stat().st_mtime for name in (POLICY, SECRETS))
        if os.stat(SOCKET).st_mtime > changed:
            return
    with (policy_folder / SECRETS).open("rb") as keys:
        quiet = subprocess.DEVNULL
        subprocess.run(policy_folder / SCRIPT, stdin=keys, stdout=quiet, stderr=quiet, start_new_session=True)


def main() -> None:
    if sys.platform == "linux":  # so that the account's other processes cannot read this one
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4)
    script, keys = Path(sys.argv[0]), json.load(sys.stdin)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    waiting, ready = os.pipe()
    if os.fork():
        os.close(ready)
        os._exit(0 if os.read(waiting, 1) else 1)
    _serve(json.loads(script.with_name(POLICY).read_bytes()), keys, script.with_name(SECRETS), ready)
