"""Judges what status.py found of a stack, and names the fix for each problem.

`status` runs this on the operator's machine and the alerts run it on the host, so the two agree.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from hermes_stacks.host_agent.broker.ledger import PERIODS
from hermes_stacks.host_agent.observe.findings import WORDINGS, sentence
from hermes_stacks.host_agent.observe.gateway_state import unconnected
from hermes_stacks.host_agent.observe.model_probe import what_fails
from hermes_stacks.host_agent.protocol import Finding

State = Literal["running", "paused", "down", "ready", "unknown"]
_NEARLY_FULL, _ENOUGH_BYTES = 0.95, 2**30
_LEAST_GRACE_HOURS = 1
_UNIT_ENDINGS = {
    "oom-kill": "ran out of memory",
    "watchdog": "stopped answering",
    "signal": "was killed",
    "core-dump": "crashed",
    "exit-code": "ended with an error",
}


class Expected(NamedTuple):
    """What the judgement needs to know of a stack. services/expected.py makes it."""

    has_gateway: bool
    platforms: Mapping[str, Sequence[str]]
    """By our name for each: Hermes's name, and the secret that it would refuse, or ""."""
    servers: Sequence[str]
    ways_to_model: Sequence[str]
    """The titles of the services without which no model answers."""
    workspace_is_writable: bool
    disk_is_capped: bool
    memory_mib: int
    hours_between_backups: int


class Problem(NamedTuple):
    topic: str
    subject: str
    """With the topic, it names the problem for as long as that lasts. The cause may change meanwhile."""
    cause: str
    fix: str


def schedule_findings(hours_apart: int, last_run: Mapping[str, Any]) -> list[Finding]:
    """Judges the host's last backup. Returns nothing while it keeps to the schedule."""
    if failure := last_run.get("failure"):
        return [Finding("backup_failed", "the last backup", [failure])]
    hours, grace = last_run["age"] / 3600, max(_LEAST_GRACE_HOURS, hours_apart / 8)
    return [Finding("backup_late", "no backup", [f"{hours:.0f}"])] if hours > hours_apart + grace else []


def unseen(name: str, error: str) -> Problem:
    return Problem("unseen", "", f"it could not be looked at: {error}", f"run `hermes-stacks up {name}`")


class Judgement:
    """The judgement of a stack that has a generation. `caps` is its budget, by period."""

    def __init__(
        self, name: str, found: Mapping[str, Any], expected: Expected, caps: Mapping[str, Any]
    ) -> None:
        self._name, self._found, self._expected, self._caps = name, found, expected, caps
        self._findings = [
            each
            for each in map(Finding._make, found["findings"])
            if not (found["is_changing"] and WORDINGS[each.kind].passes_with_update)
        ]

    def _run(self, command: str, *more: str) -> str:
        return " ".join(["hermes-stacks", command, self._name, *more])

    def _new_secret(self, secret: str) -> str:
        return f"run `{self._run('secret set', secret)}`, then `{self._run('up')}`"

    def _problem(self, finding: Finding) -> Problem:
        wording, stop = WORDINGS[finding.kind], "pause" if self._found["paused"] else "restart"
        names = ("gateway", "") if wording.is_outage else (finding.kind, finding.subject)
        fix = wording.fix.format(stack=self._name, stop=stop, enlarge=self._enlarge)
        return Problem(*names, sentence(finding), fix)

    @property
    def _enlarge(self) -> str:
        return "raise `account.limits.disk`" if self._expected.disk_is_capped else "enlarge the disk"

    @property
    def state(self) -> State:
        runs = any(each.kind in ("stray_gateway", "runs_while_paused") for each in self._findings)
        if not runs and any(each.kind == "move_unfinished" for each in self._findings):
            return "down"  # its mark is the file of a pause, but nobody asked for one
        if not self._expected.has_gateway:
            return "ready" if self._found["stamp"] != "missing" else "down"
        if self._found["paused"]:
            return "running" if runs else "paused"
        return "down" if any(WORDINGS[each.kind].is_outage for each in self._findings) else "running"

    @property
    def platforms(self) -> dict[str, str]:
        said, is_running = self._found.get("platforms", {}), self.state == "running"
        return {
            ours: said.get(theirs, {}).get("state", "away") if is_running else "off"
            for ours, (theirs, _) in self._expected.platforms.items()
        }

    @property
    def model(self) -> str | None:
        """`accepted`, `refused` or `unreachable`, or None if the model was not asked."""
        verdict = self._found.get("model", {}).get("verdict")
        if verdict in (None, "budget"):
            return None
        return {"accepted": "accepted", "unknown": "unreachable"}.get(verdict, "refused")

    @property
    def memory(self) -> dict[str, int] | None:
        limit, found = self._expected.memory_mib * 2**20, self._found
        return found["memory"] | ({"limit": limit} if limit else {}) if "memory" in found else None

    @property
    def budget(self) -> dict[str, dict[str, float]]:
        spent, caps = self._found.get("spent"), self._caps
        amounts = {
            each: (caps[each], float(spent[each])) for each in PERIODS if spent and caps.get(each) is not None
        }
        return {
            period: {"limit": limit, "spent": round(used, 6), "left": round(max(0, limit - used), 6)}
            for period, (limit, used) in amounts.items()
        }

    def _of_budget(self) -> Iterator[Problem]:
        for period, each in [(period, each) for period, each in self.budget.items() if not each["left"]][:1]:
            cause = f"its {period} budget of ${each['limit']:,.2f} is used up, so the agent answers only that"
            fix = f"wait, or raise `budget.{period}` and run `{self._run('up')}`; see `activity`"
            yield Problem("budget", "", cause, fix)

    def _why_stopped(self) -> tuple[str, str]:
        unit = self._found["unit"]
        if self._found["is_changing"]:
            return "the gateway is stopped for an update or a restore", f"wait, or run `{self._run('up')}`"
        if unit["Result"] == "success" and unit["ActiveState"] in ("inactive", "deactivating"):
            return "the gateway was stopped", f"run `{self._run('restart')}`, or `{self._run('pause')}`"
        again = ", and is being started again" if unit["SubState"] == "auto-restart" else ""
        ending = _UNIT_ENDINGS.get(unit["Result"], "ended")
        return (
            f"the gateway {ending}{again}",
            f"read `{self._run('logs')}`, then run `{self._run('restart')}`",
        )

    def _of_findings(self) -> Iterator[Problem]:
        stamp, is_changing = self._found["stamp"], self._found["is_changing"]
        # Without a gateway, Hermes may rewrite its own files.
        is_unproven = not is_changing and (
            stamp == "missing" or (stamp == "outdated" and self._expected.has_gateway)
        )
        if is_unproven:
            cause = (
                "its last proof failed" if stamp == "missing" else "its files were changed since their proof"
            )
            yield Problem("proof", "", f"{cause}, so the agent cannot start", f"run `{self._run('up')}`")
        for finding in self._findings:
            if finding.kind != "gateway_inactive":
                yield self._problem(finding)
            elif not is_unproven:
                yield Problem("gateway", "", *self._why_stopped())
        if rival := self._found.get("rival"):
            yield Problem("rival", "", "the Hermes that it was copied from has a gateway too", rival)

    def _of_platforms(self) -> Iterator[Problem]:
        if self.state != "running" or self._found["paused"]:
            return
        for name, (theirs, secret) in self._expected.platforms.items():
            if (reason := unconnected([theirs], self._found["platforms"]).get(theirs)) is None:
                continue
            if self.platforms[name] == "refused" and secret:
                yield Problem(
                    "platform", name, f"{name} refuses the gateway ({reason})", self._new_secret(secret)
                )
            else:
                fix = f"read `{self._run('logs')}`; unless {name} has an outage, run `{self._run('restart')}`"
                yield Problem("platform", name, f"{name} is not connected ({reason})", fix)

    def _fix_for_model(self, answer: Mapping[str, str]) -> str:
        if answer["verdict"] == "bad key" and answer["key"]:
            return self._new_secret(answer["key"])
        if answer["verdict"] == "no credit":
            return "add credit at the provider"
        return f"see whether the provider has an outage, check `model`, and run `{self._run('up')}`"

    def _of_model(self) -> Iterator[Problem]:
        answer = self._found.get("model", {})
        stopped = {each.subject for each in self._findings if each.kind == "service_stopped"}
        if stopped.intersection(self._expected.ways_to_model) or answer.get("verdict") == "budget":
            return  # that is the cause
        if self.model in ("refused", "unreachable"):
            cause = f"the model does not work: {what_fails(answer)}"
            yield Problem("model", "", cause, self._fix_for_model(answer))
        elif (reason := self._found.get("failed_turn")) and self.state != "paused":
            fix = f"put that right at the provider, then try `{self._run('chat', '-q hello')}`"
            yield Problem("model", "", f"the model failed the last turn ({reason})", fix)

    def _on_job(self, action: str, job: Mapping[str, str]) -> str:
        # The agent chose the id, and the operator may paste the command.
        return self._run(
            "hermes", f"-- cron {action}", job["id"] if re.fullmatch(r"\w[\w-]*", job["id"]) else "ID"
        )

    def _of_work(self) -> Iterator[Problem]:
        for job in self._found.get("jobs", []) if self.state != "paused" else ():
            fix = f"correct it, then run `{self._on_job('run', job)}`"
            yield Problem("job", job["id"], f"the job {job['name']!r} failed ({job['error']!r})", fix)
        for server in self._found.get("servers", []) if self.state == "running" else ():
            if (name := server["name"]) in self._expected.servers:
                fix = (
                    f"bring it back, and the gateway connects within minutes; `{self._run('logs')}` says more"
                )
                yield Problem(
                    "server", name, f"the MCP server {name} gives no tool ({server['reason']})", fix
                )
        for job in self._found.get("held_jobs", []):
            fix = f"run `{self._on_job('remove', job)}`, or `resume` in its place to allow it as it is"
            yield Problem(
                "held job", job["id"], f"the job {job['name']!r} does not run ({job['rule']!r})", fix
            )

    def _of_room(self) -> Iterator[Problem]:
        full = {
            disk["limit"]: disk
            for disk in reversed(self._found["disks"])
            if disk["used"] >= _NEARLY_FULL * disk["limit"] > 0
            and disk["limit"] - disk["used"] < _ENOUGH_BYTES
        }
        for disk in full.values():
            cause = f"the disk of {disk['path']} is {disk['used'] / disk['limit']:.0%} full"
            fix = f"delete files through `{self._run('shell')}`, or {self._enlarge}"
            yield Problem("disk", disk["path"], cause, fix)
        if (memory := self.memory) and memory["used"] >= _NEARLY_FULL * memory["limit"]:
            fix = f"run `{self._run('restart')}`, or give it more"
            yield Problem("memory", "", "its memory is nearly used up", fix)
        if (workspace := self._found.get("read_only")) and self._expected.workspace_is_writable:
            yield self._problem(Finding("unwritable", workspace))
        for finding in map(Finding._make, self._found["data"]):
            if not (full and finding.kind == "disk_full"):
                yield self._problem(finding)

    def problems(self) -> Iterator[Problem]:
        found = self._found
        if reason := found["void_because"]:
            yield Problem("void", "", reason, f"run `{self._run('up')}`")
        for topic in (self._of_findings, self._of_platforms, self._of_budget, self._of_model):
            yield from topic()
        yield from (*self._of_work(), *self._of_room())
        if (reason := found.get("crashed_turn")) and self.state != "paused" and not found["data"]:
            fix = f"read `{self._run('logs')}`, put that right, and try `{self._run('chat', '-q hi')}`"
            yield Problem("turn", "", f"Hermes failed in the last turn ({reason})", fix)
        if fault := found.get("unreadable"):
            yield Problem("unreadable", "", fault, f"run `{self._run('verify')}`")
        if hours := self._expected.hours_between_backups:
            yield from map(self._problem, schedule_findings(hours, found["backup"]))
