"""Runs in Hermes's process: wraps the functions that would not work in a stack. docs/hermes.md lists them.

Each is wrapped as its module is imported, and skipped in a version that lacks it.
"""

from __future__ import annotations

import contextvars
import functools
import importlib
import json
import os
import re
import socket
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from .log_bound import keep_logs_bounded
from .outbox import Outbox

_NEAR = ("localhost", "127.0.0.1")  # reached through account.host_ports
_SEALED = "A stack's settings cannot be changed from a chat."
_TRUE_WORDS = {
    "gateway.model.saved_global": f"This is for this session only. {_SEALED} Its operator can set `model`.",
    "gateway.set_home.save_failed": f"{_SEALED} Its operator can set `home_channel` to this chat's id.",
    **dict.fromkeys(
        ("gateway.approve.always_singular", "gateway.approve.always_plural"),
        f"Approved until the gateway restarts. {_SEALED} Its operator can set `settings.command_allowlist`.",
    ),
}
_IN_A_JOB = contextvars.ContextVar("in_a_job", default=False)
# By `module:name`, the key of the policy that asks for it, and the method that replaces it.
MENDS: dict[str, tuple[str, Any]] = {}


def _mends(when: str, *places: str) -> Callable[[Any], Any]:
    def declare(method: Any) -> Any:
        MENDS.update(dict.fromkeys(places, (when, method)))
        return method

    return declare


class Mends:
    """Each method is given the function that it stands in for, and then that function's arguments."""

    def __init__(self, policy: dict[str, Any], task: str) -> None:
        self.policy, self.task, self.outbox = policy, task, Outbox(policy, self._run)
        self.due = {place: method for place, (when, method) in MENDS.items() if policy.get(when)}

    def _run(self, command: str) -> str:
        sandbox = importlib.import_module("tools.file_tools")._get_file_ops(self.task).env
        return str(sandbox.execute(command, timeout=60)["output"])  # the whole gateway may be waiting

    def _wrap(self, module: ModuleType, name: str, method: Any) -> None:
        above, _, name = name.rpartition(".")
        owner = getattr(module, above, None) if above else module
        if original := getattr(owner, name, None):
            mended = functools.wraps(original)(
                lambda *given, **named: method(self, original, *given, **named)
            )
            setattr(
                owner,
                name,
                staticmethod(mended) if isinstance(vars(owner).get(name), staticmethod) else mended,
            )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        due = {at.partition(":")[2]: method for at, method in self.due.items() if at.startswith(f"{name}:")}
        spec: Any = due and PathFinder.find_spec(name, path)
        if not spec:
            return None
        load = spec.loader.exec_module

        def load_and_mend(module: ModuleType) -> None:
            load(module)
            for attribute, method in due.items():
                self._wrap(module, attribute, method)

        spec.loader.exec_module = load_and_mend
        return spec

    @_mends("sendable", "gateway.platforms.base:validate_media_delivery_path")
    def _attachment(self, original: Any, path: str, *more: Any, **named: Any) -> Any:
        name = str(path).strip().strip("`\"'").rstrip("`\"',.;:)}]")
        if self.outbox.has(name):
            return name
        # What Hermes made itself, such as speech, is on the host.
        own = None if self.outbox.shared_name(name) else original(path, *more, **named)
        return own or (self.outbox.fetch(name) if name.startswith(("/", "~/")) else None)

    @_mends("sendable", "gateway.platforms.base:BasePlatformAdapter.filter_media_delivery_paths")
    def _attachments(self, original: Any, *given: Any, **named: Any) -> Any:
        """Hermes may have listed a file by both its names."""
        return list(dict.fromkeys(original(*given, **named)))

    @_mends("sendable", "gateway.platforms.base:BasePlatformAdapter.extract_local_files")
    def _mentioned_files(self, original: Any, content: str) -> Any:
        kinds = tuple(sys.modules["gateway.platforms.base"].MEDIA_DELIVERY_EXTS)
        in_workspace = re.compile(rf"(?<![/:\w.`]){re.escape(self.policy['workdir'])}/[\w./-]*\w")
        names = [
            name for name in dict.fromkeys(in_workspace.findall(content)) if name.lower().endswith(kinds)
        ]
        copies = {name: self.outbox.fetch(name) or name for name in names[:10]}
        paths, text = original(in_workspace.sub(lambda found: copies.get(found[0], found[0]), content))
        for name, copy in copies.items():
            text = text.replace(copy, name)
        return paths, text

    @_mends("reads_on_host", "tools.file_tools:read_file_tool")
    def _document(self, original: Any, path: str, *more: Any, **named: Any) -> Any:
        if not importlib.import_module("tools.read_extract").is_extractable_document(path):
            return original(path, *more, **named)
        copy = self.outbox.fetch(path)
        return original(copy, *more, **named) if copy else json.dumps({"error": f"File not found: {path}"})

    @_mends("reads_on_host", "tools.vision_tools:video_analyze_tool")
    def _video(self, original: Any, video_url: str, *more: Any, **named: Any) -> Any:
        if not re.match("https?://", video_url):
            video_url = self.outbox.fetch(video_url.removeprefix("file://")) or os.devnull
        return original(video_url, *more, **named)

    @_mends("isolated", "tools.tts_tool:text_to_speech_tool")
    def _speech(self, original: Any, text: str, output_path: Any = None, *more: Any, **named: Any) -> Any:
        """It would write to that path on the host. Without one, it uses a folder that commands can read."""
        return original(text, None, *more, **named)

    def _on_target(self, text: str, *folders: str) -> str:
        for folder in folders:
            text = text.replace(f"{self.policy['home']}/{folder}/", f"{self.policy['copied_to']}/{folder}/")
        return text

    @_mends("copied_to", "tools.credential_files:to_agent_visible_cache_path")
    def _upload(self, original: Any, path: str, *more: Any, **named: Any) -> Any:
        return original(self._on_target(path, "cache/documents"), *more, **named)

    @_mends("copied_to", "tools.environments.ssh:SSHEnvironment.execute")
    def _command(self, original: Any, sandbox: Any, command: str, *more: Any, **named: Any) -> Any:
        """The model is told where skills and pictures are on Hermes's host."""
        os.environ["HERMES_FORCE_FILE_SYNC"] = "1"  # or a file may come five seconds after the command
        return original(sandbox, self._on_target(command, "skills", "cache"), *more, **named)

    @_mends("jobs_in_process", "cron.scheduler:run_job")
    def _job(self, original: Any, *given: Any, **named: Any) -> Any:
        before = _IN_A_JOB.set(True)
        try:
            return original(*given, **named)
        finally:
            _IN_A_JOB.reset(before)

    @_mends("jobs_in_process", "tools.approval:env_var_enabled")
    def _who_approves(self, original: Any, name: str, *more: Any) -> Any:
        """Hermes tells a job from a chat by two variables of the process that they share."""
        if name == "HERMES_CRON_SESSION":
            return _IN_A_JOB.get()
        return original(name, *more) and not (name == "HERMES_EXEC_ASK" and _IN_A_JOB.get())

    @_mends("in_prompt", "agent.conversation_loop:_stored_prompt_matches_runtime")
    def _system_prompt(self, original: Any, agent: Any, prompt: str) -> Any:
        """A conversation keeps the one that it began with, and on a chat platform it may never end."""
        wanted, load = self.policy["in_prompt"], importlib.import_module("agent.prompt_builder").load_soul_md
        parts = [f"- {name}" for name in wanted["skills"]] + ([load() or ""] if wanted["soul"] else [])
        return all(part in prompt for part in parts) and original(agent, prompt)

    @_mends("sealed", "gateway.run:GatewayRunner._request_slash_confirm")
    def _confirmation(self, original: Any, runner: Any, *, handler: Any, **named: Any) -> Any:
        async def confirm(choice: str) -> Any:
            said = await handler("once" if choice == "always" else choice)
            return f"{said}\n\nIt will ask again next time. {_SEALED}" if choice == "always" else said

        return original(runner, handler=confirm, **named)

    @_mends("sealed", "agent.i18n:t")
    def _words(self, original: Any, key: str, *more: Any, **named: Any) -> Any:
        return _TRUE_WORDS.get(key) or original(key, *more, **named)

    @_mends("sealed", "tools.approval:register_gateway_notify")
    def _approval_buttons(self, original: Any, session: str, ask: Any) -> Any:
        return original(session, lambda request: ask({**request, "allow_permanent": False}))

    @_mends("sealed", "gateway.run:GatewayRunner._deliver_platform_notice")
    async def _notice(self, original: Any, runner: Any, source: Any, content: str) -> None:
        if "sethome" not in content:
            await original(runner, source, content)

    @_mends("sealed", "telegram._bot:Bot.get_updates")
    async def _revoked_token(self, original: Any, *given: Any, **named: Any) -> Any:
        """The library stops asking for messages for good, and Hermes would go on saying `connected`."""
        try:
            return await original(*given, **named)
        except sys.modules["telegram.error"].InvalidToken:
            importlib.import_module("gateway.status").write_runtime_status(
                platform="telegram", platform_state="fatal", error_message="the token is no longer accepted"
            )
            raise

    def _tunnel(self, host: str, port: int, timeout: Any) -> socket.socket:
        """Not http.client, which would read the server's greeting along with the proxy's answer."""
        connection, answer = socket.create_connection(tuple(self.policy["proxy"]), timeout), b""
        connection.sendall(f"CONNECT {host}:{port} HTTP/1.0\r\n\r\n".encode())
        while not answer.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            answer += byte
        if answer.split()[1:2] != [b"200"]:
            connection.close()
            raise ConnectionRefusedError(f"the proxy of account.egress did not connect to {host}")
        return connection

    @_mends("proxy", "tools.url_safety:is_safe_url")
    def _address(self, original: Any, url: str, *more: Any, **named: Any) -> Any:
        """It refuses a name that it cannot look up. The account has no DNS; its proxy judges the address."""
        named_host = re.match(r"(?i)https?://((?:[\w-]+\.)+[a-z][a-z-]+)(?::\d+)?(?:[/?#]|$)", url)
        try:
            socket.getaddrinfo(named_host[1] if named_host else "localhost", None)
        except (OSError, UnicodeError):
            return bool(named_host)
        return original(url, *more, **named)

    @_mends("proxy", "imaplib:IMAP4._create_socket")
    def _imap(self, original: Any, client: Any, timeout: Any) -> Any:
        is_near = client.host in _NEAR
        return original(client, timeout) if is_near else self._tunnel(client.host, client.port, timeout)

    @_mends("proxy", "smtplib:SMTP._get_socket")
    def _smtp(self, original: Any, client: Any, host: str, port: int, timeout: Any) -> Any:
        return original(client, host, port, timeout) if host in _NEAR else self._tunnel(host, port, timeout)


def mend_hermes(task: str = "default") -> None:
    """Before any of Hermes is imported. `enter` says where the policy is."""
    if path := os.environ.get("HERMES_STACKS_MENDS"):
        policy = json.loads(Path(path).read_bytes())["mends"]
        sys.meta_path.insert(0, Mends(policy, task))
        if task == "default":  # a proof changes nothing
            keep_logs_bounded(policy["home"])
