"""Patches for scheduled jobs."""

from __future__ import annotations

import contextvars
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

_IN_A_JOB = contextvars.ContextVar("in_a_job", default=False)


@patch("jobs_in_process", "cron.scheduler:run_job")
def _job(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    before = _IN_A_JOB.set(True)
    try:
        return original(*given, **named)
    finally:
        _IN_A_JOB.reset(before)


@patch("version", "cron.scheduler:run_job")
def _job_model(policy: Policy, original: Any, job: dict[str, Any], *more: Any, **named: Any) -> Any:
    """Makes Hermes run a job with the current model.

    Before 0.22, it skips a job once the model is not the one under which the job was made.
    """
    job.pop("model_snapshot", None)
    job.pop("provider_snapshot", None)
    return original(job, *more, **named)


@patch("jobs_in_process", "tools.approval:env_var_enabled")
def _who_approves(policy: Policy, original: Any, name: str, *more: Any) -> Any:
    """Makes Hermes apply the approval rules for jobs to jobs, and only to them.

    By itself, it tells a job from a chat by two variables of the process that they share.
    """
    if name == "HERMES_CRON_SESSION":
        return _IN_A_JOB.get()
    return original(name, *more) and not (name == "HERMES_EXEC_ASK" and _IN_A_JOB.get())
