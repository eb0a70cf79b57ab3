"""Is the agent working? Asks a host about its stacks, and compares them with their stack files."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from hermes_stacks.errors import StackError, printable, without_passwords
from hermes_stacks.host_agent.observe import status
from hermes_stacks.host_agent.observe.health import Judgement, State, unseen
from hermes_stacks.hosts.answers import Damaged, answer_of, findings_in
from hermes_stacks.hosts.generation import FORMAT, NO_RECORD
from hermes_stacks.migrations.stack_file import stored_stack
from hermes_stacks.operations.by_host import StacksOnHost
from hermes_stacks.plan.stored import replaced_secrets
from hermes_stacks.services.expected import expected_of
from hermes_stacks.spec.stack import NAME_PATTERN, Stack
from hermes_stacks.trees import MISSING, Tree, leaves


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
        return found | {key for key in before | after if before.get(key, MISSING) != after.get(key, MISSING)}

    real = differing(as_written=False)
    keys = differing(as_written=True) - {"secrets"}
    return sorted(printable(key) for key in keys if any(f"{each}.".startswith(f"{key}.") for each in real))


def _iso(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None


def _model(verdict: str | None, found: Tree, stack: Stack, pending: list[str]) -> str | None:
    if not verdict:
        return "not checked" if stack.model or "model" in stack.settings else None
    own = (f"secrets.{found['model'].get('key')}", "model", "settings.model")
    is_pending = any(f"{key}.".startswith(f"{each}.") for key in pending for each in own)
    return "pending" if verdict == "accepted" and is_pending else verdict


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
        return without_details(name, host, "unknown", unseen(name, found["error"]).cause, up)
    if "generation" not in found and found["stamp"] == "missing":
        return without_details(name, host, "down", "its first `up` has not succeeded", up)
    if "generation" not in found:
        return without_details(name, host, "unknown", NO_RECORD, up)
    try:
        in_force = stored_stack(name, found["stack"])
    except ValueError:
        in_force = None
    if not in_force or found["generation"]["format"] > FORMAT:
        return without_details(
            name, host, "unknown", "a later hermes-stacks set it up", "upgrade hermes-stacks"
        )
    found = found | {key: findings_in(found[key]) for key in ("findings", "data")}
    caps = in_force.budget.model_dump() if in_force.budget else {}
    answer = Judgement(name, found, expected_of(in_force), caps)
    pending = _pending(in_force, stated) if stated else []
    return Health(
        name,
        host,
        answer.state,
        [
            HealthProblem(printable(without_passwords(problem.cause)), printable(problem.fix))
            for problem in answer.problems()
        ],
        platforms=answer.platforms,
        model=_model(answer.model, found, in_force, pending),
        generation=found["generation"]["number"],
        proven_at=found["generation"]["proven_at"],
        last_message_at=_iso(found.get("last_message")),
        failed_jobs=found.get("jobs", []),
        disk={key: found["disks"][0][key] for key in ("used", "limit")},
        memory=answer.memory,
        last_backup_at=_iso(found.get("backup", {}).get("saved_at")),
        pending=pending,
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
