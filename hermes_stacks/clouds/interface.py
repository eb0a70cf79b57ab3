"""What every provider's client offers, and the plain data that goes in and out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import ClassVar, Literal, Protocol


@dataclass(frozen=True)
class Access:
    """What a working credential turned out to be. It holds no secret."""

    backend: str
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


class CloudClient(Protocol):
    """A client for one cloud provider.

    Every method blocks, may be called from any thread and raises only `CloudError`.
    """

    backend: ClassVar[str]
    endpoint_variable: ClassVar[str]
    """In this process's environment, it moves the provider's address."""
    evidence_files: ClassVar[tuple[str, ...]]
    """The files of the Hermes home that `leftovers` wants to see."""
    blind_spot: ClassVar[str | None]
    """A sentence about what may be billed although `leftovers` cannot list it."""
    scope_kind: ClassVar[str]
    """What `Access.scope` names."""
    has_one_sandbox: ClassVar[bool]
    """Whether every Hermes in one scope would resume the same sandbox."""

    def validate(self) -> Access:
        """Prove the credential with read-only calls."""

    def leftovers(self, evidence: Evidence) -> list[Leftover]:
        """List, read-only, what Hermes may have left, in an order that is safe to delete in."""

    def delete(self, leftover: Leftover) -> None:
        """Delete what is provably ours, or raise `NotOursError`. What is already gone is no error."""

    def begin_throwaway(self) -> Throwaway:
        """Picks a task id for a proof's sandbox, and notes which sandboxes exist already.

        It is read-only. Call it before Hermes makes the sandbox.
        """

    def end_throwaway(self, throwaway: Throwaway, sandbox_id: str | None = None) -> Removal:
        """Confirm that the sandbox is gone, and remove it if it is not.

        Only Daytona learns the task id. Modal and Vercel remove nothing without the provider's own
        `sandbox_id`, which Hermes's environment object holds as `_sandbox.object_id` (Modal) or
        `_sandbox.sandbox_id` (Vercel).
        """
