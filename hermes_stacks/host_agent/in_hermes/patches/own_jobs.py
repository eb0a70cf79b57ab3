"""Patches that keep the agent from the stack's jobs, and its own within `agent.own_jobs`.

All but `hermes cron` counts as the agent: its tool, a chat's commands, the API and the dashboard.
"""

from __future__ import annotations

import contextvars
import importlib
import inspect
import json
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.job_rules import (
    BY_OPERATOR,
    HELD,
    NO_OWN_JOBS,
    broken_rules,
    forbidden_choice,
    held_jobs,
    how_often,
    is_agents,
    too_many_jobs,
)
from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

_ACTOR = contextvars.ContextVar("actor", default="agent")  # or "operator", or "job"
_OPERATORS = "only the operator can change or run this job"
_HARMLESS_FIELDS = {
    *("prompt", "name", "skill", "skills", "context_from", "enabled_toolsets", "reasoning_effort"),
    *("schedule", "schedule_display", "repeat", "next_run_at", "manual_run_at", "manual_run_prompt"),
    *("deliver", "failure_deliver", "origin", "attach_to_session"),
    *("enabled", "state", "paused", "paused_at", "paused_reason"),
}


def _job_store() -> Any:
    return importlib.import_module("cron.jobs")


def _refusal(reason: str) -> str:
    return f"Refused: {reason}. The operator sets this in the stack, with `agent.jobs` and `agent.own_jobs`."


def _refuse_for(reason: str) -> None:
    if reason:
        raise ValueError(_refusal(reason))


def _why_not_these(fields: dict[str, Any], limits: dict[str, int]) -> str:
    if isinstance(fields.get("schedule"), str):
        fields = {**fields, "schedule": _job_store().parse_schedule(fields["schedule"])}
    if reason := forbidden_choice(fields, limits):
        return reason
    if unknown := sorted(key for key, value in fields.items() if value and key not in _HARMLESS_FIELDS):
        return f"a job of the agent's cannot set `{unknown[0]}`"
    if _ACTOR.get() == "job" and "schedule" in fields:  # or jobs that run once could form a chain
        first = _job_store().compute_next_run(fields["schedule"])
        if first and datetime.fromisoformat(first).timestamp() < time.time() + limits["shortest"] - 5:
            return f"jobs that schedule each other may run at most {how_often(limits)}"
    return ""


def _count_start(policy: Policy, kind: str, job_id: str, share: int) -> bool:
    """Records a job's start and returns True, unless it has had its `share` of late, or all jobs have."""
    limits, now = policy["own_jobs"], time.time()
    path = Path(policy["home"], f"cron/stack-{kind}.json")
    with _job_store()._jobs_lock():
        try:
            starts = [(float(at), key) for at, key in json.loads(path.read_bytes())]
        except (OSError, ValueError, TypeError):
            starts = []
        # A little less than the limit, since the scheduler may be late for one run and not for the next.
        starts = [(at, key) for at, key in starts if 0 <= now - at < 0.9 * limits["shortest"]]
        if len(starts) >= share * limits["most"] or [key for _, key in starts].count(job_id) >= share:
            return False
        path.write_text(json.dumps([*starts, (now, job_id)]))
    return True


def _hand_to_operator(job_id: str) -> None:
    store = _job_store()
    store.save_jobs([{**job, BY_OPERATOR: True} if job["id"] == job_id else job for job in store.load_jobs()])


@patch("own_jobs", "hermes_cli.cron:cron_command")
def _operators_jobs(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    _ACTOR.set("operator")
    return original(*given, **named)


@patch("own_jobs", "cron.jobs:create_job", required=True)
def _job_creation(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    limits, store = policy["own_jobs"], _job_store()
    with store._jobs_lock():  # the model may make several calls at once
        if _ACTOR.get() == "operator":
            job = original(*given, **named)
            _hand_to_operator(job["id"])
            return job
        _refuse_for("" if limits["most"] else NO_OWN_JOBS)
        _refuse_for(_why_not_these(dict(inspect.signature(original).bind(*given, **named).arguments), limits))
        own = [job for job in store.load_jobs() if is_agents(job) and job.get("state") != "completed"]
        _refuse_for(too_many_jobs(limits) if len(own) >= limits["most"] else "")
        return original(*given, **named)


@patch("own_jobs", "cron.jobs:update_job", required=True)
def _job_change(policy: Policy, original: Any, job_id: str, updates: dict[str, Any]) -> Any:
    limits, store = policy["own_jobs"], _job_store()
    if all(key.startswith("last_") or key == "monitor_state" for key in updates):  # the scheduler's notes
        return original(job_id, updates)
    with store._jobs_lock():
        jobs = store.load_jobs()
        if not (job := next((each for each in jobs if each["id"] == job_id), None)):
            return original(job_id, updates)
        others = [each for each in jobs if each is not job]
        if _ACTOR.get() == "operator":
            changed = original(job_id, updates)
            if changed and job_id in broken_rules([*others, changed], limits):
                _hand_to_operator(job_id)
            return changed
        _refuse_for(_why_not_these(updates, limits) if is_agents(job) else _OPERATORS)
        changed = {**job, **updates}
        if isinstance(changed.get("schedule"), str):
            changed["schedule"] = store.parse_schedule(changed["schedule"])
        _refuse_for(broken_rules([*others, changed], limits).get(job_id, ""))
        return original(job_id, updates)


@patch("own_jobs", "cron.jobs:remove_job", required=True)
def _job_removal(policy: Policy, original: Any, job_id: str) -> Any:
    job = _job_store().resolve_job_ref(job_id)
    _refuse_for(_OPERATORS if job and not is_agents(job) and _ACTOR.get() != "operator" else "")
    return original(job["id"] if job else job_id)


def _why_not_now(policy: Policy, job: dict[str, Any]) -> str:
    if not is_agents(job):
        return _OPERATORS
    if reason := held_jobs(_job_store().load_jobs(), policy["own_jobs"]).get(job["id"]):
        return reason
    if _ACTOR.get() == "job":
        return "a job cannot run another"
    if job.get("enabled", True) and not _count_start(policy, "requests", job["id"], share=1):
        return f"a job of the agent's may run at most {how_often(policy['own_jobs'])}"
    return ""


@patch("own_jobs", "tools.cronjob_tools:cronjob", required=True)
def _run_on_request(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    asked, store = inspect.signature(original).bind(*given, **named).arguments, _job_store()
    action = str(asked.get("action")).strip().lower()
    if _ACTOR.get() != "operator" and action not in ("create", "list", "update", "pause", "resume", "remove"):
        try:
            job = store.resolve_job_ref(asked.get("job_id"))
        except store.AmbiguousJobReference:  # which Hermes explains
            job = None
        if job and (reason := _why_not_now(policy, job)):
            return json.dumps({"success": False, "error": _refusal(reason)})
    return original(*given, **named)


@patch("own_jobs", "cron.jobs:get_due_jobs", required=True)
def _job_hold(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Pauses the jobs that break a rule. They may be older than the rule, or come from a backup."""
    store = _job_store()
    with store._jobs_lock():
        jobs = store.load_jobs()
        if broken := broken_rules(jobs, policy["own_jobs"]):
            for job in (job for job in jobs if str(job.get("id")) in broken):
                job.update(enabled=False, state="paused", paused_reason=HELD + broken[str(job.get("id"))])
            store.save_jobs(jobs)
        return original(*given, **named)


@patch("own_jobs", "cron.scheduler:run_job", required=True)
def _job_start(policy: Policy, original: Any, job: dict[str, Any], *given: Any, **named: Any) -> Any:
    """Makes Hermes refuse to run a job of the agent's that breaks a rule or runs too often.

    This is the last barrier, for a job that starts some other way, as by a schedule that keeps changing.
    """
    limits = policy["own_jobs"]
    if is_agents(job) and _ACTOR.get() != "operator":
        reason = forbidden_choice(job, limits) if limits["most"] else NO_OWN_JOBS
        if not reason and not _count_start(policy, "runs", job["id"], share=2):  # one due, one on request
            reason = f"a job of the agent's may run at most {how_often(limits)}"
        if reason:
            return False, _refusal(reason), "", _refusal(reason)
    before = _ACTOR.set("job")
    try:
        return original(job, *given, **named)
    finally:
        _ACTOR.reset(before)


@patch("own_jobs", "cron.scheduler:_resolve_cron_enabled_toolsets", required=True)
def _job_toolsets(policy: Policy, original: Any, job: dict[str, Any], config: Any) -> Any:
    """Limits a job of the agent's to the toolsets that the stack gives to jobs. It may have fewer."""
    asked = original(job, config)
    if not (is_agents(job) and job.get("enabled_toolsets")):
        return asked
    usual = original({}, config) or ()
    return [name for name in asked if name in usual or (name == "search" and "web" in usual)]


@patch(
    "chat_loops",
    "hermes_cli.loops:LoopManager.set",
    "hermes_cli.heartbeat:HeartbeatManager.set",
    required=True,
)
def _chat_loop(policy: Policy, original: Any, *given: Any, **named: Any) -> None:
    """Makes Hermes refuse /loop and /heartbeat. They repeat a prompt, and no list of jobs shows them."""
    _refuse_for("a prompt can be repeated only by a scheduled job")


@patch(
    "chat_loops",
    "hermes_cli.loops:LoopManager.is_due",
    "hermes_cli.heartbeat:HeartbeatState.is_due",
    required=True,
)
def _earlier_chat_loop(policy: Policy, original: Any, *given: Any, **named: Any) -> bool:
    return False
