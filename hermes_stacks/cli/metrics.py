"""`status` in Prometheus's text format. docs/operating.md lists the metrics."""

import json
import time
from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from hermes_stacks.host_agent.observe.health import State
from hermes_stacks.operations.status import Health

_Samples = list[tuple[dict[str, str], float | None]]


def _seconds(iso: str | None) -> int | None:
    return int(datetime.fromisoformat(iso).timestamp()) if iso else None


def _gauges(health: Health) -> Iterator[tuple[str, str, _Samples]]:
    """Yields the name, help text and samples of each gauge. An unknown value is None, and is not printed."""
    is_asked = health.model not in (None, "not checked", "pending")
    single: list[tuple[str, str, float | None]] = [
        ("ok", "Whether the stack has no problem.", not health.problems),
        ("problems", "The number of its problems.", len(health.problems)),
        ("pending", "Whether its file differs from what runs.", bool(health.pending)),
        ("model_ok", "Whether the model accepts its key.", health.model == "accepted" if is_asked else None),
        ("generation", "The generation in force.", health.generation),
        (
            "failed_jobs",
            "Jobs whose last run failed.",
            len(health.failed_jobs) if health.generation else None,
        ),
        ("proof_timestamp_seconds", "When the generation was proven.", _seconds(health.proven_at)),
        ("last_message_timestamp_seconds", "When a person last wrote.", _seconds(health.last_message_at)),
        (
            "last_backup_timestamp_seconds",
            "When the last good backup began.",
            _seconds(health.last_backup_at),
        ),
        ("status_timestamp_seconds", "When this was asked.", int(time.time())),
    ]
    for what, amount in (("disk", health.disk), ("memory", health.memory)):
        single.append((f"{what}_used_bytes", f"The {what} in use.", amount["used"] if amount else None))
        single.append(
            (f"{what}_limit_bytes", f"The most {what} to be had.", amount["limit"] if amount else None)
        )
    for name, help, value in single:
        yield name, help, [({}, value)]
    yield (
        "state",
        "1 for the state it is in.",
        [({"state": each}, each == health.state) for each in get_args(State)],
    )
    connected: _Samples = [
        ({"platform": name}, state == "connected") for name, state in health.platforms.items()
    ]
    yield "platform_connected", "Whether the gateway is connected to the platform.", connected
    for part, help in (("limit", "The cap."), ("spent", "What is spent."), ("left", "What is left.")):
        samples: _Samples = [({"period": period}, each[part]) for period, each in health.budget.items()]
        yield f"budget_{part}_dollars", help, samples


def metrics_of(project: str, found: list[Health]) -> str:
    families: dict[str, list[str]] = {}
    for health in found:
        for short, help, samples in _gauges(health):
            name = f"hermes_stack_{short}"
            lines = families.setdefault(name, [f"# HELP {name} {help}", f"# TYPE {name} gauge"])
            for own, value in samples:
                labels = {"project": project, "stack": health.stack, **own}
                written = ",".join(
                    f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items()
                )
                lines += [] if value is None else [f"{name}{{{written}}} {value + 0}"]
    return "".join(f"{line}\n" for lines in families.values() for line in lines)
