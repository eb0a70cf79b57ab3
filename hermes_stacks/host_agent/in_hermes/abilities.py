"""Reports what Hermes would give the model. Runs on the host, under Hermes's own Python."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import re
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.adapters import Installed
from hermes_stacks.host_agent.in_hermes.patches import browser
from hermes_stacks.host_agent.in_hermes.patches.tools import PLUGIN_TOOLS
from hermes_stacks.host_agent.in_hermes.self_description import describe_agent, offered_tools
from hermes_stacks.host_agent.system.env_file import read_env
from hermes_stacks.host_agent.system.masking import Mask


class Abilities:
    def __init__(self, hermes: Installed, task: str) -> None:
        self.hermes, self.task = hermes, task
        self._without_secrets = Mask(read_env(os.environ["HERMES_HOME"]).values()).briefly

    def tools(self, platforms: list[str], toolsets: list[str]) -> dict[str, Any]:
        """Returns the tools `offered` on each platform, those `within` each toolset, and MCP's `errors`."""
        hermes, config = self.hermes, self.hermes["load_config"]()
        hermes["start_mcp"]()
        os.environ["HERMES_GATEWAY_SESSION"] = "1"  # some tools are only for a chat
        try:
            offered = {platform: offered_tools(hermes, config, platform) for platform in platforms}
        finally:
            del os.environ["HERMES_GATEWAY_SESSION"]
        return {
            "offered": offered,
            "within": {name: hermes["resolve_toolset"](name) for name in toolsets},
            "of_plugins": sorted(PLUGIN_TOOLS),
            "errors": {
                server["name"]: self._without_secrets(server.get("error") or server["status"])
                for server in hermes["mcp_status"]()
                if server.get("status") != "configured"  # and never tried
            },
        }

    def description(self, platforms: list[str]) -> dict[str, str]:
        return describe_agent(self.hermes, platforms)

    def unlisted_tools(self, names: list[str], toolsets: list[str]) -> dict[str, list[str]]:
        """Lists the `tools` that the model would get for the asking, other than these, MCP's and plugins'."""
        registry = self.hermes["tool_registry"]
        others = {
            name
            for name, toolset in registry.get_tool_to_toolset_map().items()
            if not (
                name in names or name in PLUGIN_TOOLS or toolset in toolsets or toolset.startswith("mcp-")
            )
        }
        return {"tools": [tool["function"]["name"] for tool in registry.get_definitions(others, quiet=True)]}

    def _skill(self, name: str, index: str) -> str:
        """Returns the skill's folder, or why the model does not get the skill."""
        answer = json.loads(self.hermes["view_skill"](name))
        if "skill_dir" in answer and not re.search(rf"- {re.escape(name)}(:|$)", index, re.MULTILINE):
            return "it is left out of the model's list; see which toolsets or platforms its SKILL.md asks for"
        return str(answer.get("skill_dir") or self._without_secrets(answer.get("error")))

    def _why_never(self, job: dict[str, Any]) -> str:
        with contextlib.suppress(ValueError):
            if self.hermes["next_run"](job["schedule"]):
                return self._without_secrets(self.hermes["scan_prompt"](job["prompt"]))
        return "its schedule names no day that exists"

    def contents(self, skills: list[str]) -> dict[str, Any]:
        """Returns the `soul`, the folders of the `skills`, why `jobs` would not run, and the `timezone`."""
        hermes = self.hermes
        tools = set(self.tools(["cli"], [])["offered"]["cli"]) if skills else set()
        index = hermes["skill_index"](tools, set(map(hermes["toolset_of"], tools))) if skills else ""
        ours = [job for job in hermes["list_jobs"]() if job["id"].startswith("stack-")]
        return {
            "soul": hermes["load_soul"]() or "",
            "skills": {name: self._skill(name, index) for name in skills},
            "jobs": {job["name"]: self._why_never(job) for job in ours},
            "timezone": str(hermes["timezone"]()),
        }

    def last_errors(self) -> dict[str, str]:
        """Returns the last line of each job's last error, by job id. A script's last line says most."""
        errors = {
            job["id"]: job.get("last_error") or job.get("last_delivery_error")
            for job in self.hermes["list_jobs"]()
        }
        return {
            key: self._without_secrets(error.strip().splitlines()[-1])
            for key, error in errors.items()
            if error
        }

    def attachment(self, path: str) -> dict[str, str]:
        """Returns the `text` that a chat would get for `MEDIA:path`."""
        sent = self.hermes["attachment"](path)
        return {"text": Path(sent).read_text(errors="replace")} if sent else {}

    def browser(self, addresses: list[str]) -> dict[str, Any]:
        """Returns the `lacking` tools, a tool's answer to a `sum`, and Chromium's own to each address."""
        task, registry = f"verify-{os.getpid()}", self.hermes["tool_registry"]
        offered = {
            tool["function"]["name"] for tool in registry.get_definitions({*browser.TOOLS}, quiet=True)
        }
        found: dict[str, Any] = {"lacking": sorted({*browser.TOOLS} - offered)}
        found["sum"] = registry.dispatch("browser_console", {"expression": "6*7"}, task_id=task)
        if session := browser.sessions.pop(task, None):
            found |= {address: session.ask(["open", address], 60)["result"] for address in addresses}
            session.close()
        return found

    def screen(self) -> dict[str, str]:
        """Starts a desktop in the proof's sandbox. Returns its `socket`, or the `error`."""
        desktops, sandbox = (
            importlib.import_module("tools.bot_desktop.sandbox_host"),
            self.hermes["active_sandbox"](self.task),
        )
        # Hermes's own note must go on naming the agent's desktop.
        vars(desktops)["_marker"] = lambda: Path(os.environ["HERMES_STACKS_SCRATCH"], "screen.json")
        try:
            desktops.start(sandbox, "default", geometry="640x480", wait_seconds=90)
        except RuntimeError as error:
            return {"error": str(error).partition(" The configured image")[0]}
        return {"socket": f"{desktops._remote_dir(sandbox, 'default')}/rfb.sock"}

    def lacks(self, settings: list[str], extras: list[str]) -> dict[str, Any]:
        """Returns the likely meaning of each `misspelt` setting, and the missing `packages` of the extras."""
        misspelt = {}
        with contextlib.suppress(Exception):
            misspelt = {key: self.hermes["known_setting"](key)[1] for key in settings}
        needed = []
        for package in importlib.metadata.distributions() if extras else ():
            if "hermes_cli." in (package.read_text("entry_points.txt") or ""):
                lines = (
                    re.fullmatch(r"([\w.-]+).*; extra == .([\w-]+).", line) for line in package.requires or ()
                )
                needed += [line[1] for line in lines if line and line[2] in extras]
        return {
            "misspelt": {key: meant for key, meant in misspelt.items() if meant},
            "packages": [name for name in needed if not any(importlib.metadata.distributions(name=name))],
        }
