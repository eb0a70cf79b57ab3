"""Tells whether the stacks of a host are working. It starts no Hermes, and so is quick."""

from __future__ import annotations

import glob
import json
import os
import pwd
import re
import shutil
import time
from collections.abc import Mapping
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.alerts import record as alert_record
from hermes_stacks.host_agent.backup import backups
from hermes_stacks.host_agent.broker import ledger, state
from hermes_stacks.host_agent.broker.records import BUDGET
from hermes_stacks.host_agent.in_hermes.mcp_watch import CONNECTING
from hermes_stacks.host_agent.move import marks
from hermes_stacks.host_agent.observe import access, activity, fleet, gateway_patches, live
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.observe.model_probe import NO_KEY, model_named, probe
from hermes_stacks.host_agent.protocol import (
    ALERTS,
    BACKUP,
    BROKER,
    GATEWAY,
    Finding,
    PlanRecord,
    Refused,
    alerts_unit,
    gateway_unit,
)
from hermes_stacks.host_agent.sandbox.browser import CHROMIUM
from hermes_stacks.host_agent.sandbox.shell import IT_IS_NEW
from hermes_stacks.host_agent.system import files, processes, users
from hermes_stacks.host_agent.system.env_file import read_env
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.host_agent.system.runtime import named_in_entry_script
from hermes_stacks.host_agent.update import claims, generations, jobs, running, services

_CONNECTS_IN = 300  # seconds in which a new gateway has reached its MCP servers
States = dict[str, dict[str, str]]


class Look(NamedTuple):
    """How to look at a stack. The defaults are those of `status`."""

    stack: Claimed
    is_deep: bool = True
    """Whether to try the model and the sandbox, which take most of the time."""
    was_accepted: bool = False
    """Whether a recent look has shown the model's key to be good."""


def _sandbox_faults(stack: Claimed, sandbox: Mapping[str, Any], seconds: int) -> list[Finding]:
    """Runs a command in the sandbox, and reports a failure.

    A container is slow to start, so the agent's own is used if it has one.
    """
    way = sandbox.get("shell" if sandbox.get("broken") else "without_hermes")
    failure = way and running.entered(stack.policy, None, [*way, "bash", "--version"], seconds)[1]
    place = "SSH target" if sandbox.get("target") else "sandbox"
    return [Finding("sandbox_dead", f"its {place}", [failure.replace(IT_IS_NEW, "")])] if failure else []


def _closed_code(command: str) -> str:
    """Names a part of Hermes that we cannot open. It looks no deeper than the packages, to stay quick."""
    if not os.access(command, os.R_OK | os.X_OK):
        return command
    if not (python := named_in_entry_script(command)[0]):
        return ""
    prefix = glob.escape(str(Path(python).parent.parent))
    levels = ("lib", "lib/python*", "lib/python*/site-packages", "lib/python*/site-packages/[!._]*")
    for level in levels:
        for path in glob.iglob(f"{prefix}/{level}"):
            if not os.access(path, os.R_OK | (os.X_OK if os.path.isdir(path) else 0)):
                return path
    return "" if os.access(python, os.X_OK) else python


def _browser_faults(plan: PlanRecord) -> list[Finding]:
    """Looks for the browser's programs. To start it would take seconds, so only the proof does."""
    if not (policy := plan.policy_files.get("browser.json")):
        return []
    places = {"Chromium": CHROMIUM, "the browser's driver": [policy["data"]["driver"]]}
    lacking = (name for name, paths in places.items() if not any(os.access(each, os.X_OK) for each in paths))
    return [Finding("missing", name) for name in lacking]


def _ask_model(stack: Claimed, record: Any, was_accepted: bool) -> dict[str, str]:
    """Asks the model's endpoint whether it accepts the key, through the account's proxy as Hermes does."""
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
    named = model_named(PlanRecord.of(record).config)
    model = re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], name[0]), named)
    asked = {**endpoint, "api_key": key, "was_accepted": was_accepted}
    return {**probe(asked, model), "key": endpoint["key"]}


def _room(path: str) -> dict[str, Any]:
    found = os.statvfs(path)
    used = (found.f_blocks - found.f_bfree) * found.f_frsize
    return {"path": path, "used": used, "limit": used + found.f_bavail * found.f_frsize}


@cache
def _tables() -> set[str]:
    """Lists the names of the host's nftables tables, among other words."""
    return set(processes.run(["nft", "list", "tables"]).stdout.split()) if shutil.which("nft") else set()


def _site_faults(plan: PlanRecord, kind: str) -> list[Finding]:
    """Tries each route to the gateway's `port` or the dashboard's `socket`, up to a domain's first fault."""
    findings = []
    for site in plan.variables_of("hermes_site").get("domains", []):
        for route in (route for route in site["routes"] if kind in route):
            path = route["path"].rstrip("*") if kind == "port" else None  # a request starts the dashboard
            if found := live.https_faults(site["name"], path, site["public"]):
                findings += found
                break
    return findings


def _of_gateway(stack: Claimed, account: str, plan: PlanRecord, unit: dict[str, str]) -> dict[str, Any]:
    said = GatewayState(stack.home, unit["MainPID"])
    findings = live.gateway_faults(stack.policy, stack.home, account, plan, unit)
    findings += _site_faults(plan, "port") if said.phase else []
    if not services.is_enabled(gateway_unit(stack.policy)):
        findings.append(Finding("disabled", "the gateway"))
    lacking = gateway_patches.recorded(stack.home, unit["MainPID"], "lacking_servers") or {}
    is_new = time.monotonic() - int(unit["ActiveEnterTimestampMonotonic"]) / 1e6 < _CONNECTS_IN
    servers = [
        {"name": name, "reason": reason}
        for name, reason in lacking.items()
        if not (is_new and reason in CONNECTING)
    ]
    return {"unit": unit, "platforms": said.platforms, "servers": servers, "findings": findings}


def _as_root(stack: Claimed, plan: PlanRecord, states: States) -> dict[str, Any]:
    policy = stack.policy
    found: dict[str, Any] = {"findings": []}
    if stack.account and plan.has_service(GATEWAY):
        found = _of_gateway(stack, stack.account, plan, states[gateway_unit(policy)])
    found["findings"] += services.findings(policy, plan.service_records, states)
    found["findings"] += marks.findings(policy)
    of_dashboard = [] if running.is_paused(policy) else _site_faults(plan, "socket")
    found["findings"] += [each for each in of_dashboard if each not in found["findings"]]  # a shared domain
    if plan.has_service(ALERTS) and states[alerts_unit(policy)]["ActiveState"] == "active":
        found["findings"] += alert_record.findings(policy)
    tables = {f"hermes-stacks.{stack.account}{end}" for end in ("", ".spare")}
    if plan.variables_of("hermes_firewall") and not tables & _tables():
        found["findings"].append(Finding("firewall_gone", "its firewall"))
    if plan.has_service(BROKER):
        found["findings"] += state.faults(policy, plan.policy_files[BUDGET]["data"])
        try:
            found["spent"] = ledger.read(policy, ledger.spent)
        except Refused as reason:
            found["findings"].append(Finding("ledger_unreadable", "its ledger", [str(reason)]))
    if plan.has_service(BACKUP):
        try:
            found["backup"] = {**backups.last_run(policy, states), "notes": None}
        except Refused as reason:
            found["backup"] = {"failure": str(reason)}
    return found


def _data_faults(stack: Claimed) -> list[Finding]:
    findings, workspace = access.data_faults(stack.home, None), stack.claim["paths"].get("workspace")
    if workspace and not os.access(workspace, os.R_OK | os.X_OK):
        findings.append(Finding("closed", workspace))
    return findings


def _as_account(look: Look, record: Any, seconds: int) -> dict[str, Any]:
    """Gathers the part of the status that is read as the account.

    The `data` findings are kept apart from the others, since they explain what else fails.
    """
    stack = look.stack
    home, plan, workspace = stack.home, PlanRecord.of(record), stack.claim["paths"].get("workspace")
    data, findings = _data_faults(stack), _browser_faults(plan)
    found: dict[str, Any] = {"data": data, "findings": findings}
    found["disks"] = [_room(path) for path in (workspace, home) if path]
    if workspace and os.access(workspace, os.R_OK | os.X_OK) and not os.access(workspace, os.W_OK):
        found["read_only"] = workspace
    command = plan.hermes_command
    if record["hermes_version"] and os.path.isabs(command) and (closed := _closed_code(command)):
        findings.append(Finding("hermes_closed", "Hermes", [closed]))
    try:
        patches = plan.policy_files.get("enter.json", {}).get("data", {}).get("mends", {})
        found["jobs"] = jobs.failed(Path(home))
        found["held_jobs"] = jobs.held(Path(home), patches.get("own_jobs"))
    except (Refused, OSError):
        if (path := f"{home}/cron/jobs.json") not in (finding.subject for finding in data):
            data.append(Finding("damaged", path))
    try:
        found |= activity.recent(home, datetime.fromisoformat(record["proven_at"]).timestamp())
    except (Refused, OSError) as error:
        found["unreadable"] = "" if data else str(error)
    if not running.is_paused(stack.policy):
        found["model"] = _ask_model(stack, record, look.was_accepted) if look.is_deep else {}
        if os.path.lexists(f"{home}/ESTOP"):
            findings.append(Finding("emergency_stop", "Hermes's own emergency stop"))
        if look.is_deep and not record.get("void_because"):  # its launcher may not know the question
            findings += _sandbox_faults(stack, plan.sandbox, seconds - 10)
    return found


def _look(look: Look, states: States, seconds: int) -> dict[str, Any]:
    stack, policy = look.stack, look.stack.policy
    found: dict[str, Any] = {
        "paused": running.is_paused(policy),
        "stamp": running.stamp_state(policy),
        "is_changing": Path(policy, generations.TRANSACTION).exists(),
    }
    if not (record := generations.current_record(policy)):
        return found
    found["generation"] = {key: record[key] for key in ("format", "number", "proven_at", "hermes_version")}
    found["void_because"] = record.get("void_because", "")
    plan = PlanRecord.of(record).whole()
    found["stack"] = json.loads(plan.stack)
    found |= _as_root(stack, plan, states)
    source = found["stack"].get("copy_from") or {}
    if "unit" in found and source.get("home") and not found["paused"]:
        found["rival"] = users.as_user(os.getuid(), partial(existing.rival, source["user"], source["home"]))
    stack.become_account()
    of_account = _as_account(look, record, seconds)
    return found | of_account | {"findings": found["findings"] + of_account["findings"]}


def _mask(stack: Claimed, found: dict[str, Any]) -> None:
    """Masks the secrets in a stack's status, in place.

    The parent process does it, since the account may not read all of the secrets.
    """
    places: list[tuple[Any, Any]] = [
        (found, key) for key in ("failed_turn", "crashed_turn", "unreadable") if found.get(key)
    ]
    places += [
        (job, key) for kind in ("jobs", "held_jobs", "servers") for job in found.get(kind, []) for key in job
    ]
    places += [(values, 0) for kind, _, values in found.get("findings", []) if kind == "sandbox_dead"]
    mask = Mask(known_secrets(stack.policy, stack.home) if places else ())
    for place, key in places:
        place[key] = mask.briefly(place[key])


def _without_a_file(policies: dict[str, str], with_files: list[str]) -> dict[str, str]:
    folder = Path(fleet.expanded(next(iter(policies.values())))).parent
    others = (record.parent for record in folder.glob(f"*/{claims.RECORD}") if "." not in record.parent.name)
    return {policy.name: str(policy) for policy in others if policy.name not in with_files}


def _units_of(stack: Claimed) -> list[str]:
    try:
        return [
            unit
            for each in services.in_force(stack.policy)
            for unit in dict.fromkeys([each.unit, *each.logs])
        ]
    except (Refused, OSError, TypeError, AttributeError):  # the stack's own process reports that
        return []


def look_at(looks: Mapping[str, Look], seconds: int) -> dict[str, Any]:
    """Returns the status of each stack, by name. One that takes longer than `seconds` has an `error`."""
    stacks = {name: look.stack for name, look in looks.items()}
    dedicated = [stack for stack in stacks.values() if stack.account]
    states = processes.unit_states([unit for stack in dedicated for unit in _units_of(stack)])
    if dedicated:
        processes.listening()  # once for all
        _tables()
    works = {name: partial(_look, look, states, seconds) for name, look in looks.items()}
    answers = fleet.side_by_side(works, seconds)
    memory = processes.memory_by_slice() if dedicated else {}
    for name, found in answers.items():
        _mask(stacks[name], found)
        if (account := stacks[name].account) and "error" not in found:
            installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            found["memory"] = {"used": memory.get(pwd.getpwnam(account).pw_uid, 0), "limit": installed}
    return answers


def take(project: str, policies: dict[str, str], with_files: list[str] | None) -> dict[str, Any]:
    """Returns the status of each stack that is up, by name.

    Given `with_files`, the names that have a stack file, it adds the project's other stacks on this host.
    """
    if with_files is not None:
        policies = policies | _without_a_file(policies, with_files)
    stacks = fleet.claimed(project, policies)
    return look_at({name: Look(each) for name, each in stacks.items() if each.claim["active"]}, 90)
