"""Is the agent working? Judges what a host says of a stack, and names the fix for each problem."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from hermes_stacks.errors import StackError, printable, without_passwords
from hermes_stacks.hermes.providers import what_fails
from hermes_stacks.host_agent.broker.ledger import PERIODS
from hermes_stacks.host_agent.observe import status
from hermes_stacks.host_agent.observe.gateway_state import unconnected
from hermes_stacks.host_agent.protocol import Finding
from hermes_stacks.hosts.answers import Damaged, answer_of
from hermes_stacks.hosts.findings import WORDINGS, findings_in, sentence
from hermes_stacks.hosts.generation import FORMAT, NO_RECORD
from hermes_stacks.migrations.stack_file import stored_stack
from hermes_stacks.operations.by_host import StacksOnHost
from hermes_stacks.plan.stored import replaced_secrets
from hermes_stacks.services import broker, proxy
from hermes_stacks.services.backup import schedule_findings
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.stack import NAME_PATTERN, Stack
from hermes_stacks.trees import Tree, leaves

State = Literal["running", "paused", "down", "ready", "unknown"]
_NEARLY_FULL, _ENOUGH_BYTES = 0.95, 2**30
_UNIT_ENDINGS = {
    "oom-kill": "ran out of memory",
    "watchdog": "stopped answering",
    "signal": "was killed",
    "core-dump": "crashed",
    "exit-code": "ended with an error",
}


@dataclass(frozen=True)
class HealthProblem:
    cause: str
    fix: str


@dataclass(frozen=True)
class Health:
    """One stack's health, as `status` reports it.

    This is the JSON output, so fields are only ever added. None stands for absent or not known.
    """

    stack: str
    host: str
    state: State
    """`ready` is for a stack without a gateway."""
    problems: list[HealthProblem]
    platforms: dict[str, str] = field(default_factory=dict)
    model: str | None = None
    """`accepted`, `refused`, `unreachable`, `not checked`, or `pending` if only the one that runs is good."""
    generation: int | None = None
    proven_at: str | None = None
    last_message_at: str | None = None
    failed_jobs: list[dict[str, str]] = field(default_factory=list)
    disk: dict[str, int] | None = None
    """The bytes that are `used`, and their `limit`."""
    memory: dict[str, int] | None = None
    last_backup_at: str | None = None
    file_missing: bool = False
    pending: list[str] = field(default_factory=list)
    """The keys of the stack file that are not in force."""
    budget: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each of `daily` and `monthly` that has a cap: the `limit`, what is `spent` and what is `left`."""

    @property
    def verdict(self) -> str:
        return "failed" if self.problems else "pending" if self.pending else "ok"


def _pending(in_force: Stack, stated: Stack) -> list[str]:
    """Lists the keys in which the stack file differs from what is in force.

    A key that only spells out a default does not count.
    """

    def differing(*, as_written: bool) -> set[str]:
        old, new = (
            each.model_dump(mode="json", by_alias=True, exclude_unset=as_written, warnings=False)
            for each in (in_force, stated)
        )
        found = {f"secrets.{name}" for name in replaced_secrets(old, new)}
        for values in (old, new):
            values |= {"host": "", "secrets": dict.fromkeys(values.get("secrets", ()), "")}
        before, after = ({".".join(path): value for path, value in leaves(each)} for each in (old, new))
        return found | {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}

    real = differing(as_written=False)
    keys = differing(as_written=True) - {"secrets"}
    return sorted(printable(key) for key in keys if any(f"{each}.".startswith(f"{key}.") for each in real))


def _iso(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None


@dataclass(frozen=True)
class _Answer:
    """What host_agent/observe/status.py says of a stack that has a generation."""

    name: str
    found: Tree
    stack: Stack
    pending: list[str]

    def _run(self, command: str, *more: str) -> str:
        return " ".join(["hermes-stacks", command, self.name, *more])

    def _new_secret(self, secret: str, otherwise: str = "") -> str:
        return f"run `{self._run('secret set', secret)}`{otherwise}, then `{self._run('up')}`"

    @cached_property
    def _findings(self) -> list[Finding]:
        found = findings_in(self.found["findings"])
        return [
            each
            for each in found
            if not (self.found["is_changing"] and WORDINGS[each.kind].passes_with_update)
        ]

    def _problem(self, finding: Finding) -> HealthProblem:
        stop = "pause" if self.found["paused"] else "restart"
        fix = WORDINGS[finding.kind].fix.format(stack=self.name, stop=stop, enlarge=self._enlarge)
        return HealthProblem(sentence(finding), fix)

    @property
    def _enlarge(self) -> str:
        return "raise `account.limits.disk`" if self.stack.account.limits.disk else "enlarge the disk"

    @property
    def state(self) -> State:
        if not self.stack.gateway:
            return "ready" if self.found["stamp"] != "missing" else "down"
        if self.found["paused"]:
            runs = any(each.kind in ("stray_gateway", "runs_while_paused") for each in self._findings)
            return "running" if runs else "paused"
        return "down" if any(WORDINGS[each.kind].is_outage for each in self._findings) else "running"

    @property
    def platforms(self) -> dict[str, str]:
        gateway, said = self.stack.gateway, self.found.get("platforms", {})
        names = zip(gateway.names, gateway.hermes_names, strict=True) if gateway else ()
        is_running = self.state == "running"
        return {
            ours: said.get(theirs, {}).get("state", "away") if is_running else "off" for ours, theirs in names
        }

    @property
    def model(self) -> str | None:
        verdict = self.found.get("model", {}).get("verdict")
        if verdict in (None, "budget"):
            return "not checked" if self.stack.model or "model" in self.stack.settings else None
        own = (f"secrets.{self.found['model'].get('key')}", "model", "settings.model")
        if verdict == "accepted" and any(
            f"{key}.".startswith(f"{each}.") for key in self.pending for each in own
        ):
            return "pending"
        return {"accepted": "accepted", "unknown": "unreachable"}.get(verdict, "refused")

    @property
    def memory(self) -> dict[str, int] | None:
        limit = (self.stack.account.limits.memory or 0) * 2**20
        return self.found["memory"] | ({"limit": limit} if limit else {}) if "memory" in self.found else None

    @cached_property
    def budget(self) -> dict[str, dict[str, float]]:
        spent, caps = self.found.get("spent"), self.stack.budget.model_dump() if self.stack.budget else {}
        amounts = {
            each: (caps[each], float(spent[each])) for each in PERIODS if spent and caps.get(each) is not None
        }
        return {
            period: {"limit": limit, "spent": round(used, 6), "left": round(max(0, limit - used), 6)}
            for period, (limit, used) in amounts.items()
        }

    def _of_budget(self) -> Iterator[HealthProblem]:
        for period, each in [(period, each) for period, each in self.budget.items() if not each["left"]][:1]:
            cause = f"its {period} budget of ${each['limit']:,.2f} is used up, so the agent answers only that"
            fix = f"wait, or raise `budget.{period}` and run `{self._run('up')}`; see `activity`"
            yield HealthProblem(cause, fix)

    def _why_stopped(self) -> HealthProblem:
        unit = self.found["unit"]
        if self.found["is_changing"]:
            return HealthProblem(
                "the gateway is stopped for an update or a restore", f"wait, or run `{self._run('up')}`"
            )
        if unit["Result"] == "success" and unit["ActiveState"] in ("inactive", "deactivating"):
            return HealthProblem(
                "the gateway was stopped", f"run `{self._run('restart')}`, or `{self._run('pause')}`"
            )
        again = ", and is being started again" if unit["SubState"] == "auto-restart" else ""
        ending = _UNIT_ENDINGS.get(unit["Result"], "ended")
        return HealthProblem(
            f"the gateway {ending}{again}", f"read `{self._run('logs')}`, then run `{self._run('restart')}`"
        )

    def _of_findings(self) -> Iterator[HealthProblem]:
        stamp, is_changing = self.found["stamp"], self.found["is_changing"]
        # Without a gateway, Hermes may rewrite its own files.
        is_unproven = not is_changing and (stamp == "missing" or (stamp == "outdated" and self.stack.gateway))
        if is_unproven:
            cause = (
                "its last proof failed" if stamp == "missing" else "its files were changed since their proof"
            )
            yield HealthProblem(f"{cause}, so the agent cannot start", f"run `{self._run('up')}`")
        for finding in self._findings:
            if finding.kind != "gateway_inactive":
                yield self._problem(finding)
            elif not is_unproven:
                yield self._why_stopped()
        if rival := self.found.get("rival"):
            yield HealthProblem("the Hermes that it was copied from has a gateway too", printable(rival))

    def _of_platforms(self) -> Iterator[HealthProblem]:
        if not (gateway := self.stack.gateway) or self.state != "running" or self.found["paused"]:
            return
        lacking = unconnected(gateway.hermes_names, self.found["platforms"])
        for name, theirs in zip(gateway.names, gateway.hermes_names, strict=True):
            secrets = NEEDS[name].secrets.split()
            if self.platforms[name] == "refused" and secrets:
                secret = next(
                    (each for each in secrets if re.search("TOKEN|PASSWORD|SECRET|KEY", each)), secrets[0]
                )
                yield HealthProblem(
                    f"{name} refuses the gateway ({lacking[theirs]})", self._new_secret(secret)
                )
            elif theirs in lacking:
                fix = f"read `{self._run('logs')}`; unless {name} has an outage, run `{self._run('restart')}`"
                yield HealthProblem(f"{name} is not connected ({lacking[theirs]})", fix)

    def _of_model(self) -> Iterator[HealthProblem]:
        answer = self.found.get("model", {})
        stopped = {each.subject for each in self._findings if each.kind == "service_stopped"}
        if stopped & {proxy.TITLE, broker.TITLE} or answer.get("verdict") == "budget":
            return  # that is the cause
        if answer.get("verdict") == "bad key" and answer["key"]:
            yield HealthProblem(
                f"the model does not work: {what_fails(answer)}", self._new_secret(answer["key"])
            )
        elif answer.get("verdict") == "no credit":
            yield HealthProblem(
                f"the model does not work: {what_fails(answer)}", "add credit at the provider"
            )
        elif self.model in ("refused", "unreachable"):
            fix = f"see whether the provider has an outage, check `model`, and run `{self._run('up')}`"
            yield HealthProblem(f"the model does not work: {what_fails(answer)}", fix)
        elif (reason := self.found.get("failed_turn")) and self.state != "paused":
            fix = f"put that right at the provider, then try `{self._run('chat', '-q hello')}`"
            yield HealthProblem(f"the model failed the last turn ({reason})", fix)

    def _on_job(self, action: str, job: Tree) -> str:
        # The agent chose the id, and the operator may paste the command.
        return self._run(
            "hermes", f"-- cron {action}", job["id"] if re.fullmatch(r"\w[\w-]*", job["id"]) else "ID"
        )

    def _of_work(self) -> Iterator[HealthProblem]:
        for job in self.found.get("jobs", []) if self.state != "paused" else ():
            fix = f"correct it, then run `{self._on_job('run', job)}`"
            yield HealthProblem(f"the job {job['name']!r} failed ({job['error']!r})", fix)
        for server in self.found.get("servers", []) if self.state == "running" else ():
            if server["name"] in self.stack.agent.mcp:
                fix = (
                    f"bring it back, and the gateway connects within minutes; `{self._run('logs')}` says more"
                )
                yield HealthProblem(
                    f"the MCP server {server['name']} gives no tool ({server['reason']})", fix
                )
        for job in self.found.get("held_jobs", []):
            fix = f"run `{self._on_job('remove', job)}`, or `resume` in its place to allow it as it is"
            yield HealthProblem(f"the job {job['name']!r} does not run ({job['rule']!r})", fix)

    def _of_room(self) -> Iterator[HealthProblem]:
        full = {
            disk["limit"]: disk
            for disk in reversed(self.found["disks"])
            if disk["used"] >= _NEARLY_FULL * disk["limit"] > 0
            and disk["limit"] - disk["used"] < _ENOUGH_BYTES
        }
        for disk in full.values():
            cause = f"the disk of {disk['path']} is {disk['used'] / disk['limit']:.0%} full"
            yield HealthProblem(cause, f"delete files through `{self._run('shell')}`, or {self._enlarge}")
        if (memory := self.memory) and memory["used"] >= _NEARLY_FULL * memory["limit"]:
            yield HealthProblem(
                "its memory is nearly used up", f"run `{self._run('restart')}`, or give it more"
            )
        if (workspace := self.found.get("read_only")) and self.stack.workspace.writable:
            yield self._problem(Finding("unwritable", workspace))
        for finding in findings_in(self.found["data"]):
            if not (full and finding.kind == "disk_full"):
                yield self._problem(finding)

    def problems(self) -> Iterator[HealthProblem]:
        if reason := self.found["void_because"]:
            yield HealthProblem(reason, f"run `{self._run('up')}`")
        for topic in (self._of_findings, self._of_platforms, self._of_budget, self._of_model):
            yield from topic()
        yield from (*self._of_work(), *self._of_room())
        if (reason := self.found.get("crashed_turn")) and self.state != "paused" and not self.found["data"]:
            fix = f"read `{self._run('logs')}`, put that right, and try `{self._run('chat', '-q hi')}`"
            yield HealthProblem(f"Hermes failed in the last turn ({reason})", fix)
        if fault := self.found.get("unreadable"):
            yield HealthProblem(fault, f"run `{self._run('verify')}`")
        if self.stack.backup:
            yield from map(self._problem, schedule_findings(self.stack.backup, self.found["backup"]))


def without_details(name: str, host: str, state: State, cause: str, fix: str) -> Health:
    return Health(name, host, state, [HealthProblem(printable(cause), fix)])


def judged(name: str, host: str, found: Tree | None, stated: Stack | None = None) -> Health:
    try:
        with answer_of(host):
            return _judged(name, host, found, stated)
    except Damaged:
        cause = "what its host says is refused as a damaged record"
        return without_details(name, host, "unknown", cause, f"run `hermes-stacks verify {name}`")


def _judged(name: str, host: str, found: Tree | None, stated: Stack | None) -> Health:
    up = f"run `hermes-stacks up {name}`"
    if found is None:
        return without_details(name, host, "down", f"it is not up on {host}", up)
    if "error" in found:
        return without_details(name, host, "unknown", f"it could not be looked at: {found['error']}", up)
    if "generation" not in found and found["stamp"] == "missing":
        return without_details(name, host, "down", "its first `up` has not succeeded", up)
    if "generation" not in found:
        return without_details(name, host, "unknown", NO_RECORD, up)
    try:
        in_force = stored_stack(name, found["stack"])
        answer = _Answer(name, found, in_force, _pending(in_force, stated) if stated else [])
    except ValueError:
        answer = None
    if not answer or found["generation"]["format"] > FORMAT:
        return without_details(
            name, host, "unknown", "a later hermes-stacks set it up", "upgrade hermes-stacks"
        )
    return Health(
        name,
        host,
        answer.state,
        [
            HealthProblem(printable(without_passwords(problem.cause)), problem.fix)
            for problem in answer.problems()
        ],
        platforms=answer.platforms,
        model=answer.model,
        generation=found["generation"]["number"],
        proven_at=found["generation"]["proven_at"],
        last_message_at=_iso(found.get("last_message")),
        failed_jobs=found.get("jobs", []),
        disk={key: found["disks"][0][key] for key in ("used", "limit")},
        memory=answer.memory,
        last_backup_at=_iso(found.get("backup", {}).get("saved_at")),
        pending=answer.pending,
        budget=answer.budget,
    )


def health_on(group: StacksOnHost, with_files: list[str] | None = None) -> list[Health]:
    """Returns the health of each stack in the group, asking their host once.

    Given `with_files`, the names of the stacks that have files, it adds the project's others on this host.
    """
    host = str(group.site.host)
    try:
        answers = group.site.call(status.take, group.project, group.policies, with_files)
    except StackError as error:
        fix = "check that the host is up and reachable, and run this again"
        return [
            without_details(name, host, "unknown", str(error).rstrip("."), fix) for name in group.contexts
        ]
    found = [judged(name, host, answers.pop(name, None), each.stack) for name, each in group.contexts.items()]
    for name, answer in answers.items():
        if not re.fullmatch(NAME_PATTERN, name):  # it goes into a command that the operator may paste
            continue
        lost = HealthProblem(
            "it is up without a stack file", f"put the file back, or run `hermes-stacks destroy {name}`"
        )
        health = judged(name, host, answer)
        found.append(replace(health, problems=[lost, *health.problems], file_missing=True))
    return found
