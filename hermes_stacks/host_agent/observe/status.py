"""Whether the stacks of a host are working. It starts no Hermes, and so is quick."""

from __future__ import annotations

import json
import os
import pwd
import re
import shutil
import time
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.backup import backups
from hermes_stacks.host_agent.backup.backup_names import SETTINGS
from hermes_stacks.host_agent.in_hermes.mcp_watch import CONNECTING
from hermes_stacks.host_agent.observe import access, activity, fleet, gateway_patches, live
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.observe.model_probe import NO_KEY, model_named, probe
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.sandbox.shell import IT_IS_NEW
from hermes_stacks.host_agent.system import files, processes, users
from hermes_stacks.host_agent.system.env_file import read_env
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.host_agent.system.runtime import named_in_entry_script
from hermes_stacks.host_agent.update import claims, generations, jobs, running

_SECONDS = 90
_CONNECTS_IN = 300  # seconds in which a new gateway has reached its MCP servers
_STARTED_AT_BOOT = "/etc/systemd/system/multi-user.target.wants"
States = dict[str, dict[str, str]]


def _sandbox_fault(stack: Claimed, sandbox: Any) -> str:
    """Runs a command. A container is slow to start, so the agent's own is used if it has one."""
    way = sandbox.get("shell" if sandbox.get("broken") else "without_hermes")
    failure = way and running.entered(stack.policy, None, [*way, "bash", "--version"])[1]
    place = "SSH target" if sandbox.get("target") else "sandbox"
    return f"its {place} runs no command: {failure.replace(IT_IS_NEW, '')}" if failure else ""


def _closed_code(command: str) -> str:
    """Names a part of Hermes that we cannot open. It looks no deeper than the packages, to stay quick."""
    if not os.access(command, os.R_OK | os.X_OK):
        return command
    if not (python := named_in_entry_script(command)[0]):
        return ""
    prefix = Path(python).parent.parent
    levels = ("lib", "lib/python*", "lib/python*/site-packages", "lib/python*/site-packages/[!._]*")
    for level in levels:
        for path in prefix.glob(level):
            if not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)):
                return str(path)
    return "" if os.access(python, os.X_OK) else python


def _ask_model(stack: Claimed, record: Any) -> dict[str, str]:
    """By way of the account's proxy, as Hermes does."""
    if not (endpoint := record.get("model_endpoint")):
        return {}
    variables = read_env(stack.home)
    entry = files.read_json(Path(stack.policy, "enter.json"))
    if stack.account:
        os.environ.clear()
    for name, value in (entry["environment"] | variables).items():
        if name.lower().endswith("_proxy"):
            os.environ[name] = value
    key = variables.get(endpoint["key"], "") if endpoint["key"] else NO_KEY
    named = model_named(record["plan"]["config"])
    model = re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], name[0]), named)
    return {**probe({**endpoint, "api_key": key}, model), "key": endpoint["key"]}


def _room(path: str) -> dict[str, Any]:
    found = os.statvfs(path)
    used = (found.f_blocks - found.f_bfree) * found.f_frsize
    return {"path": path, "used": used, "limit": used + found.f_bavail * found.f_frsize}


def _proxy_unit(stack: Claimed) -> str:
    return f"hermes-stacks.proxy.{stack.account}.service"


def _has_proxy(stack: Claimed) -> bool:
    return Path("/etc/systemd/system", _proxy_unit(stack)).exists()


@cache
def _tables() -> set[str]:
    """Lists the names of the host's nftables tables, among other words."""
    return set(processes.run(["nft", "list", "tables"]).stdout.split()) if shutil.which("nft") else set()


def _as_root(stack: Claimed, plan: Any, states: States) -> dict[str, Any]:
    policy, home, found = stack.policy, stack.home, {}
    if stack.account and live.role_in(plan, "hermes_gateway"):
        unit = states[running.gateway_unit(policy)]
        said = GatewayState(home, unit["MainPID"])
        found = {"unit": unit, "platforms": said.platforms}
        found["gateway"] = faults = live.gateway_faults(policy, home, stack.account, plan, unit)
        for site in (live.role_in(plan, "hermes_site") or {}).get("domains", []) if said.phase else ():
            if fault := live.https_fault(site["name"], site["routes"][0]["path"].rstrip("*"), site["public"]):
                faults[f"https://{site['name']}"] = fault
        lacking = gateway_patches.recorded(home, unit["MainPID"], "lacking_servers") or {}
        is_new = time.monotonic() - int(unit["ActiveEnterTimestampMonotonic"]) / 1e6 < _CONNECTS_IN
        found["servers"] = [
            {"name": name, "reason": reason}
            for name, reason in lacking.items()
            if not (is_new and reason in CONNECTING)
        ]
        found["is_disabled"] = not Path(_STARTED_AT_BOOT, running.gateway_unit(policy)).is_symlink()
    if firewall := live.role_in(plan, "hermes_firewall"):
        found["lacks_firewall"] = (
            not {f"hermes-stacks.{stack.account}{end}" for end in ("", ".spare")} & _tables()
        )
    if firewall and firewall.get("proxy"):
        found["lacks_proxy"] = states.get(_proxy_unit(stack), {}).get("ActiveState") != "active"
    if live.role_in(plan, "hermes_backup"):
        try:
            found["backup"] = {**backups.last_run(policy, states), "notes": None}
        except Refused as reason:
            found["backup"] = {"failure": str(reason)}
    return found


def _as_account(stack: Claimed, record: Any) -> dict[str, Any]:
    home, plan = stack.home, record["plan"]
    found: dict[str, Any] = {"data": access.data_faults(home, None)}
    workspace = stack.claim["paths"].get("workspace")
    found["disks"] = [_room(path) for path in (workspace, home) if path]
    if workspace and not os.access(workspace, os.R_OK | os.X_OK):
        found["data"][workspace] = "is closed to Hermes"
    elif workspace and not os.access(workspace, os.W_OK):
        found["read_only"] = workspace
    if record["hermes_version"] and os.path.isabs(command := plan["hermes_command"]):
        found["closed_code"] = _closed_code(command)
    found["stopped_itself"] = os.path.lexists(f"{home}/ESTOP")
    try:
        patches = plan["policy_files"].get("enter.json", {}).get("data", {}).get("mends", {})
        found["jobs"] = jobs.failed(Path(home))
        found["held_jobs"] = jobs.held(Path(home), patches.get("own_jobs"))
    except (Refused, OSError):
        found["data"].setdefault(f"{home}/cron/jobs.json", "is damaged")
    try:
        found |= activity.recent(home, datetime.fromisoformat(record["proven_at"]).timestamp())
    except (Refused, OSError) as error:
        found["unreadable"] = "" if found["data"] else str(error)
    if not running.is_paused(stack.policy):
        found |= {"model": _ask_model(stack, record), "sandbox": _sandbox_fault(stack, plan["sandbox"])}
    return found


def _look(stack: Claimed, states: States) -> dict[str, Any]:
    policy = stack.policy
    found: dict[str, Any] = {
        "paused": running.is_paused(policy),
        "stamp": running.stamp_state(policy),
        "is_changing": Path(policy, generations.TRIAL).exists(),
    }
    if not (record := generations.current_record(policy)):
        return found
    found["generation"] = {key: record[key] for key in ("format", "number", "proven_at", "hermes_version")}
    found["stack"] = json.loads(record["plan"]["stack"])
    found |= _as_root(stack, record["plan"], states)
    source = found["stack"].get("copy_from") or {}
    if "gateway" in found and source.get("home") and not found["paused"]:
        found["rival"] = users.as_user(os.getuid(), partial(existing.rival, source["user"], source["home"]))
    stack.become_account()
    return found | _as_account(stack, record)


def _mask(stack: Claimed, found: dict[str, Any]) -> None:
    """Here, since the account may not read all of the secrets."""
    places = [
        (found, key) for key in ("failed_turn", "crashed_turn", "sandbox", "unreadable") if found.get(key)
    ]
    places += [
        (job, key) for kind in ("jobs", "held_jobs", "servers") for job in found.get(kind, []) for key in job
    ]
    mask = Mask(known_secrets(stack.policy, stack.home) if places else ())
    for place, key in places:
        place[key] = mask.briefly(place[key])


def _without_a_file(policies: dict[str, str], with_files: list[str]) -> dict[str, str]:
    folder = Path(fleet.expanded(next(iter(policies.values())))).parent
    others = (record.parent for record in folder.glob(f"*/{claims.RECORD}") if "." not in record.parent.name)
    return {policy.name: str(policy) for policy in others if policy.name not in with_files}


def take(project: str, policies: dict[str, str], with_files: list[str] | None) -> dict[str, Any]:
    """By name, for each stack that is up. Given `with_files`, the project's other stacks here are added."""
    if with_files is not None:
        policies = policies | _without_a_file(policies, with_files)
    stacks = {name: each for name, each in fleet.claimed(project, policies).items() if each.claim["active"]}
    dedicated = [stack for stack in stacks.values() if stack.account]
    units = [running.gateway_unit(stack.policy) for stack in dedicated]
    units += [
        u for each in dedicated if Path(each.policy, SETTINGS).exists() for u in backups.units(each.policy)
    ]
    states = processes.unit_states(units + [_proxy_unit(each) for each in dedicated if _has_proxy(each)])
    if dedicated:
        processes.listening()  # once for all
        _tables()
    works = {name: partial(_look, stack, states) for name, stack in stacks.items()}
    answers = fleet.side_by_side(works, _SECONDS)
    memory = processes.memory_by_slice() if dedicated else {}
    for name, found in answers.items():
        _mask(stacks[name], found)
        if (account := stacks[name].account) and "error" not in found:
            installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            found["memory"] = {"used": memory.get(pwd.getpwnam(account).pw_uid, 0), "limit": installed}
    return answers
