"""Runs on the host, under Hermes's own Python: calls Hermes's tools as the agent does, with no model.

Requests and answers are JSON lines. It works in a sandbox of its own, and never touches the client's.
"""

import gc
import importlib.util
import json
import os
import re
import shutil
import subprocess
import tempfile
from typing import Any

from hermes_stacks.host_agent.in_hermes.abilities import Abilities
from hermes_stacks.host_agent.in_hermes.adapters import Installed
from hermes_stacks.host_agent.in_hermes.inspection import Inspection
from hermes_stacks.host_agent.in_hermes.startup import patch_hermes
from hermes_stacks.host_agent.observe.model_probe import NO_KEY, context_length, model_named, probe
from hermes_stacks.host_agent.system.env_file import read_env
from hermes_stacks.host_agent.system.masking import Mask

_ADMITS = re.compile(r".*_(ALLOW_ALL_USERS|ALLOWED_USERS|GROUP_ALLOWED_CHATS)")
_AUTHORITIES = ("HERMES_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_SECTIONS = ("terminal", "approvals", "model", "skills", "gateway")


class Session:
    def __init__(self, start: dict[str, Any]) -> None:
        self.task, self.discard = start["task"], start["discard"]
        # Hermes closes the SSH connection that it finds, so the ssh guard keeps ours apart from the client's.
        self.scratch = os.environ["HERMES_STACKS_SCRATCH"] = tempfile.mkdtemp(prefix="v")
        os.environ["TIRITH_ENABLED"] = "false"  # it would download a scanner
        patch_hermes(start["source"], self.task)
        self.hermes = hermes = Installed(start["version"], start["source"])
        # In the gateway's order: importing the agent loads .env again, over config.yaml.
        for part in ("gateway", "agent"):
            hermes[part]
        hermes["discover_plugins"]()
        os.environ.pop("HERMES_EXEC_ASK", None)  # nobody is there to approve a command
        tempfile.tempdir = self.scratch
        self.resolved = hermes["terminal_settings"]()
        os.environ.update(start["variables"], TERMINAL_DOCKER_ORPHAN_REAPER="false")
        # Without an override, Hermes maps every task to `default`, the client's sandbox.
        hermes["override_task"](self.task, {"env_type": self.resolved["env_type"]})
        # On a shared target, syncing would overwrite the client's copies of skills.
        manager = hermes["file_sync"]
        manager.sync = manager.sync_back = lambda *_, **__: None

    def settings(self) -> dict[str, Any]:
        config, written = self.hermes["load_config"](), read_env(os.environ["HERMES_HOME"])
        return {
            "terminal": self.resolved,
            "approvals": config.get("approvals"),
            "config": {name: config.get(name) for name in _SECTIONS},
            "overridden": [name for name, value in written.items() if os.environ.get(name) != value],
            "admitting": [
                name
                for name, value in os.environ.items()
                if _ADMITS.fullmatch(name) and name not in written and value.lower() not in ("", "false", "0")
            ],
            "write_roots": os.environ.get("HERMES_WRITE_SAFE_ROOT"),
        }

    def ask_model(self, secrets: list[str]) -> dict[str, Any]:
        """Asks the model's endpoint whether it accepts the key, and returns the verdict.

        It adds the `endpoint` for asking again without Hermes, if that takes nothing but a key from .env.
        """
        if not importlib.util.find_spec("openai"):
            return {"verdict": "no client", "reason": "no module named openai"}
        try:
            found = self.hermes["model_endpoint"]()
        except Exception as error:  # whose text may have the address, and a key in that
            return {"verdict": "unknown", "reason": type(error).__name__}
        trusted = [
            *filter(None, map(os.environ.get, _AUTHORITIES)),
            importlib.import_module("certifi").where(),
        ]
        endpoint = {
            "base_url": found["base_url"],
            "api_mode": found.get("api_mode"),
            "authorities": trusted[0],
        }
        names = {
            value: name for name, value in read_env(os.environ["HERMES_HOME"]).items() if name in secrets
        }
        key = {**names, NO_KEY: ""}.get(found.get("api_key"))
        is_plain = not found.get("extra_headers") and Mask(names)(found["base_url"]) == found["base_url"]
        again = {"endpoint": {**endpoint, "key": key}} if is_plain and key is not None else {}
        model = model_named(self.hermes["load_config"]())
        answer = {**probe({**found, **endpoint}, model), **again, "provider": found.get("provider")}
        is_own = answer["verdict"] == "accepted" and found.get("provider") in ("custom", "lmstudio")
        return {**answer, "context": context_length({**found, **endpoint}, model) if is_own else None}

    def ability(self, name: str, *arguments: Any) -> Any:
        return getattr(Abilities(self.hermes, self.task), name)(*arguments)

    def inspect(self, platforms: list[str], probe: str) -> dict[str, Any]:
        return Inspection(self.hermes, self.task, self.resolved).findings(platforms, probe)

    def run(self, command: str, force: bool) -> Any:
        return json.loads(self.hermes["terminal"](command=command, task_id=self.task, force=force))

    def read_file(self, path: str) -> Any:
        return json.loads(self.hermes["read_file"](path, task_id=self.task))

    def write_file(self, path: str, content: str) -> Any:
        return json.loads(self.hermes["write_file"](path, content, task_id=self.task))

    def run_code(self, code: str) -> Any:
        return json.loads(self.hermes["run_code"](code, task_id=self.task))

    def environment(self) -> dict[str, Any]:
        made = self.hermes["active_sandbox"](self.task)
        remote = getattr(made, "_sandbox", None)
        identifier = getattr(remote, "object_id", None) or getattr(remote, "sandbox_id", None)
        return {"kind": type(made).__name__, "provider_id": identifier}

    def close(self) -> None:
        if self.hermes["active_sandbox"](self.task) and self.discard:
            subprocess.run([*self.discard, self.task], stdin=subprocess.DEVNULL)
        self.hermes["end_sandbox"](self.task)
        shutil.rmtree(self.scratch, ignore_errors=True)


def main() -> None:
    gc.set_threshold(100_000)  # Hermes is large, and loads a fifth faster
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    quiet = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):  # Hermes prints as it likes
        os.dup2(quiet, descriptor)
    session = None
    try:
        for line in requests:
            method, arguments = json.loads(line)
            try:
                session = session or Session(arguments.pop(0))
                answer = {"result": getattr(session, method)(*arguments)}
            except (Exception, SystemExit) as error:
                answer = {"error": f"{type(error).__name__}: {error}"}
            answers.write("\n" + json.dumps(answer, default=str) + "\n")
    finally:
        try:
            if session:
                session.close()
        finally:
            os._exit(0)  # Hermes's exit handlers would delete the client's overlays
