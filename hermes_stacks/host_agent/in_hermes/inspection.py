"""Reports how a Hermes that was set up by hand reads its files. Runs on the host, under its own Python."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable
from typing import Any

from hermes_stacks.host_agent.in_hermes.adapters import Installed

_STRANGER = "990000000417"
_BILLED = ("modal", "daytona", "vercel_sandbox")


def _attempt(ask: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return ask()
    except Exception as error:  # whose text may have a secret in it
        return {"unknown": f"Hermes failed with {type(error).__name__}"}


class Inspection:
    def __init__(self, hermes: Installed, task: str, terminal: dict[str, Any]) -> None:
        self.hermes, self.task, self.terminal = hermes, task, terminal

    def _engine(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [self.hermes["find_engine"]() or "docker", *arguments]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)

    def _why_not_entered(self) -> str:
        backend = self.terminal["env_type"]
        if backend in _BILLED:
            return f"a sandbox at {backend} costs money, so none was made"
        if backend == "docker" and self._engine("image", "inspect", self.terminal["docker_image"]).returncode:
            return "the engine does not answer or lacks the image, and an audit pulls none"
        if backend == "singularity" and not os.path.isfile(self.terminal["singularity_image"]):
            return "the image is no file on the host, and an audit builds none"
        return ""

    def _sandbox(self, probe: str) -> dict[str, Any]:
        if reason := self._why_not_entered():
            return {"unknown": reason}
        answer = json.loads(self.hermes["terminal"](command=probe, task_id=self.task, force=True))
        made = self.hermes["active_sandbox"](self.task)
        self.hermes["end_sandbox"](self.task)
        if hasattr(made, "wait_for_cleanup"):  # a container is removed in a thread
            made.wait_for_cleanup(60)
        if answer.get("exit_code"):
            return {"unknown": f"Hermes ran no command: {answer.get('error') or answer.get('output')}"}
        return {"kind": type(made).__name__, "output": answer["output"]}

    def _containers(self) -> dict[str, Any]:
        """Describes the agent's existing containers. Hermes goes on using one made under earlier settings."""
        if self.terminal["env_type"] != "docker":
            return {"live": []}
        listed = self._engine("ps", "--all", "--quiet", "--filter=label=hermes-task-id=default")
        if listed.returncode:
            return {"unknown": "the engine does not answer"}
        found = json.loads(self._engine("inspect", *listed.stdout.split()).stdout) if listed.stdout else []
        return {
            "live": [
                {
                    "name": each["Name"].lstrip("/"),
                    "profile": each["Config"]["Labels"].get("hermes-profile"),
                    "privileged": each["HostConfig"]["Privileged"],
                    "shares": [
                        key for key in ("PidMode", "NetworkMode") if each["HostConfig"][key] == "host"
                    ],
                    "sources": [mount["Source"] for mount in each["Mounts"] if mount["Type"] == "bind"],
                }
                for each in found
            ]
        }

    def _platforms(self, also: list[str]) -> dict[str, Any]:
        hermes, config = self.hermes, self.hermes["gateway_config"]()
        runner, found = hermes["gateway"](config), {}
        own = {platform.value: its for platform, its in config.platforms.items()}
        # Hermes leaves out a platform whose library it may not install here.
        names = {name for name, its in own.items() if its.enabled} | {*also}
        for name in sorted(names):
            senders = {
                kind: hermes["sender"](hermes["platform"](name), _STRANGER, user_id=_STRANGER, chat_type=kind)
                for kind in ("dm", "group")
            }
            extra = getattr(own.get(name), "extra", {})
            found[name] = {
                "strangers": [kind for kind, sender in senders.items() if runner._is_user_authorized(sender)],
                "wildcard": "*" in str(extra.get("allow_from")),
                "unsigned": "INSECURE_NO_AUTH" in str(extra),
                "host": extra.get("host"),
            }
        return {"enabled": found}

    def _approvals(self) -> dict[str, Any]:
        is_yolo = os.environ.get("HERMES_YOLO_MODE", "").lower() in ("1", "true", "yes", "on")
        return {"mode": self.hermes["approval_mode"](), "cron": self.hermes["cron_mode"](), "yolo": is_yolo}

    def findings(self, platforms: list[str], probe: str) -> dict[str, Any]:
        """Returns Hermes's settings, approvals, containers, sandbox and platforms.

        A part that could not be found out has only the reason, as `unknown`.
        """
        return {
            "terminal": self.terminal,
            "config": self.hermes["load_config"](),
            "variables": sorted(os.environ),
            "approvals": _attempt(self._approvals),
            "containers": _attempt(self._containers),
            "sandbox": _attempt(lambda: self._sandbox(probe)),
            "platforms": _attempt(lambda: self._platforms(platforms)),
        }
