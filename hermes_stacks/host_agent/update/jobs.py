"""The stack's jobs in Hermes's own list. Their ids tell them from the agent's."""

from __future__ import annotations

import fcntl
import json
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.job_rules import STACK_JOB, held_jobs
from hermes_stacks.host_agent.protocol import Finding, Refused
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.masking import without_proxy_page

# What could be added to a job, to have it run otherwise.
_UNSET = ("skills", "model", "provider", "base_url", "workdir", "enabled_toolsets", "context_from", "script")
_HISTORY = ("created_at", "last_run_at")  # not how it ended, which says nothing of the changed job


def _read(path: Path, *, is_needed: bool) -> dict[str, Any]:
    text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else '{"jobs": []}'
    try:
        stored = json.loads(text, strict=False)
        return {**stored, "jobs": list(map(dict, stored["jobs"]))}
    except (ValueError, TypeError, KeyError):
        if is_needed:
            raise Refused(f"{path} is damaged. Repair or delete it, and run `up` again.") from None
        return {"jobs": []}


def _ours(stored: dict[str, Any]) -> dict[str, Any]:
    return {job["id"]: job for job in stored["jobs"] if str(job.get("id")).startswith(STACK_JOB)}


def _differing_keys(found: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    keys = [key for key, value in wanted.items() if found.get(key) != value]
    keys += [key for key in _UNSET if found.get(key) and key not in wanted]
    return keys + (
        ["repeat"] if isinstance(found.get("repeat"), dict) and found["repeat"].get("times") else []
    )


def faults(home: Path, wanted: dict[str, Any]) -> list[Finding]:
    ours, found = _ours(_read(home / "cron/jobs.json", is_needed=bool(wanted))), []
    for key in ours | wanted:
        subject = f"the job {ascii(key[len(STACK_JOB) :])[1:-1]}"
        if key not in wanted or key not in ours:
            found.append(Finding("missing" if key in wanted else "foreign", subject))
        elif keys := _differing_keys(ours[key], wanted[key]):
            found.append(Finding("job_paused" if "enabled" in keys else "job_altered", subject, keys[:1]))
    return found


def _renewed(key: str, found: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """Returns the job to store: the one found if it is as wanted, or else a new one with its history.

    If its times have changed, the next run is left open, and Hermes works it out.
    """
    if found and not _differing_keys(found, wanted):
        return found
    same_times = all(found.get(each) == wanted[each] for each in ("schedule", "stack_timezone", "enabled"))
    return {
        "id": key,
        "state": "scheduled",
        "repeat": {"times": None, "completed": 0},
        "created_at": datetime.now(timezone.utc).isoformat(),
        "next_run_at": found.get("next_run_at") if same_times else None,
        **{each: found[each] for each in _HISTORY if each in found},
        **wanted,
    }


def put_in_place(home: Path, wanted: dict[str, Any]) -> None:
    if not faults(home, wanted):
        return
    (home / "cron").mkdir(0o700, exist_ok=True)
    with open(home / "cron/.jobs.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stored = _read(home / "cron/jobs.json", is_needed=True)
        ours = _ours(stored)
        stored["jobs"] = [job for job in stored["jobs"] if job not in ours.values()]
        stored["jobs"] += [_renewed(key, ours.get(key, {}), job) for key, job in wanted.items()]
        files.write_json(home / "cron/jobs.json", stored)


def failed(home: Path) -> list[dict[str, str]]:
    """Lists the `id`, `name` and `error` of each job, the agent's too, that failed when it last ran."""
    found = []
    for job in _read(home / "cron/jobs.json", is_needed=True)["jobs"]:
        error = str(job.get("last_error") or job.get("last_delivery_error") or "").strip()
        if job.get("enabled", True) and (error or job.get("last_status") == "error"):
            last_words = without_proxy_page(error).rpartition("\n")[2] or "it gave no reason"
            found.append({"id": str(job.get("id")), "name": str(job.get("name")), "error": last_words})
    return found


def held(home: Path, limits: dict[str, int] | None) -> list[dict[str, str]]:
    """Lists the `id`, `name` and broken `rule` of each of the agent's jobs that the `limits` hold back."""
    jobs = _read(home / "cron/jobs.json", is_needed=True)["jobs"]
    names = {str(job.get("id")): str(job.get("name")) for job in jobs}
    rules = held_jobs(jobs, limits) if limits else {}
    return [{"id": key, "name": names[key], "rule": rule} for key, rule in rules.items()]
