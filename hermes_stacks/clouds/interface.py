"""The plain data that goes into a provider's client, and comes out of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Literal


@dataclass(frozen=True)
class Access:
    """What a working credential turned out to be. It holds no secret."""

    description: str
    scope: str | None
    """Stable id of where sandboxes go: Modal workspace and environment, Daytona organization or Vercel
    project. None when an older Daytona server does not tell."""
    expires_at: datetime | None = None
    """None means never, unless `unchecked` has `expiry`."""
    unchecked: Mapping[str, str] = field(default_factory=dict)
    """What could not be proven (`permissions`, `expiry`, `scope`), each with the reason."""

    def expires_within(self, period: timedelta) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC) + period


@dataclass(frozen=True)
class Evidence:
    """What the caller knows about a stack. With the defaults, nothing is provably the stack's."""

    files: Mapping[str, str | bytes] = field(default_factory=dict)
    """The content of those of `CloudClient.evidence_files` that exist, by name. The agent can write them,
    but a forged id deletes only what the token in the `.env` beside them could delete anyway."""
    since: datetime | None = None
    """When the stack first came up, with a time zone. Whatever is older was made by someone else."""
    dedicated: bool = False
    """The operator has declared that nothing else uses this scope. Never infer it from the other stacks:
    a Hermes on somebody's laptop is in no stack file. It counts only together with `since`."""

    def __post_init__(self) -> None:
        if self.since is not None and self.since.tzinfo is None:
            raise ValueError("Evidence.since needs a time zone.")


@dataclass(frozen=True)
class Leftover:
    """Something at the provider that may still be billed."""

    backend: str
    kind: Literal["sandbox", "snapshot"]
    id: str
    detail: str
    ours: bool
    reason: str
    """Why it is, or is not, provably this stack's."""

    @property
    def description(self) -> str:
        return f"{self.kind} {self.id} ({self.detail})"


@dataclass(frozen=True)
class Throwaway:
    """One live proof. Have Hermes make a sandbox that is not persistent, under `task_id`.

    Hermes 0.19 replaces a task id with `default`, the client's own sandbox, unless an override such as
    `env_type` has been registered for it with `register_task_env_overrides`.
    """

    task_id: str
    existing_sandboxes: frozenset[str] = frozenset()


class Removal(StrEnum):
    ALREADY_GONE = "already gone"
    REMOVED = "removed"
    UNCONFIRMED = "unconfirmed"
    """It may still run: the provider goes on showing it, or it cannot be told from the client's own."""
