"""What a stack's plan tells the watcher."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SCRIPT, FILE, SECRETS = "alerts", "alerts.json", "alerts-secrets"  # in the policy folder
SENDER = "hermes-stacks.alerts"  # the user that talks to the receivers


class Settings(NamedTuple):
    receivers: Sequence[str]
    """The names of the secrets with their URLs."""
    heartbeat: str
    """The name of the secret with its URL, or ""."""
    apprise: str
    """Its virtual environment."""
    expected: Mapping[str, Any]
    """The fields of `health.Expected`."""

    @classmethod
    def of(cls, policy: str) -> Settings:
        return cls(**json.loads(Path(policy, FILE).read_bytes()))


def urls_of(policy: str) -> dict[str, str]:
    return dict(json.loads(Path(policy, SECRETS).read_bytes()))
