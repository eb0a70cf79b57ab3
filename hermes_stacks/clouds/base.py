"""What every provider's client offers, with the guards around deletion that they share."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from hermes_stacks.clouds.errors import NotOursError
from hermes_stacks.clouds.interface import Access, Evidence, Leftover, Removal, Throwaway
from hermes_stacks.clouds.retries import Options, eventually

_THROWAWAY_TASK = re.compile(r"proof-[0-9a-f]{16}")


class CloudClient(ABC):
    """A client for one cloud provider.

    Every method blocks, may be called from any thread and raises only `CloudError`.
    """

    backend: ClassVar[str]
    endpoint_variable: ClassVar[str]
    """In this process's environment, it moves the provider's address."""
    evidence_files: ClassVar[tuple[str, ...]] = ()
    """The files of the Hermes home that `leftovers` wants to see."""
    blind_spot: ClassVar[str | None] = None
    """A sentence about what may be billed although `leftovers` cannot list it."""
    scope_kind: ClassVar[str]
    """What `Access.scope` names."""
    has_one_sandbox: ClassVar[bool] = False
    """Whether every Hermes in one scope would resume the same sandbox."""

    def __init__(self, credentials: Mapping[str, str], options: Options) -> None:
        self._options = options

    @abstractmethod
    def validate(self) -> Access:
        """Proves the credential with read-only calls."""

    @abstractmethod
    def leftovers(self, evidence: Evidence) -> list[Leftover]:
        """Lists, read-only, what Hermes may have left, in an order that is safe to delete in."""

    @abstractmethod
    def _live_sandbox_ids(self) -> frozenset[str]: ...

    @abstractmethod
    def _remove(self, kind: str, id_: str) -> None:
        """Removes without asking whose it is. Succeeds when it is already gone."""

    def delete(self, leftover: Leftover) -> None:
        """Deletes what is provably ours, or raises `NotOursError`. What is already gone is no error."""
        refusal = f"Left {leftover.kind} {leftover.id} alone"
        if leftover.backend != self.backend:
            raise NotOursError(f"{refusal}: it belongs to {leftover.backend}; use that backend's client.")
        if not leftover.ours:
            raise NotOursError(f"{refusal}: {leftover.reason}; if it is yours, delete it at the provider.")
        self._remove(leftover.kind, leftover.id)

    def begin_throwaway(self) -> Throwaway:
        """Picks a task id for a proof's sandbox, and notes which sandboxes exist already.

        It is read-only. Call it before Hermes makes the sandbox.
        """
        return Throwaway(f"proof-{secrets.token_hex(8)}", self._live_sandbox_ids())

    def end_throwaway(self, throwaway: Throwaway, sandbox_id: str | None = None) -> Removal:
        """Confirms that the sandbox is gone, and removes it if it is not.

        Only Daytona learns the task id. Modal and Vercel remove nothing without the provider's own
        `sandbox_id`, which Hermes's environment object holds as `_sandbox.object_id` (Modal) or
        `_sandbox.sandbox_id` (Vercel).
        """
        if not _THROWAWAY_TASK.fullmatch(throwaway.task_id):
            raise NotOursError("Left the sandbox alone: its task id must come from begin_throwaway.")
        if sandbox_id in throwaway.existing_sandboxes:
            raise NotOursError(
                f"Left sandbox {sandbox_id} alone: it existed before the proof; give the proof its own task."
            )
        return self._end_throwaway(throwaway, sandbox_id)

    def _end_throwaway(self, throwaway: Throwaway, sandbox_id: str | None) -> Removal:
        new = self._live_sandbox_ids() - throwaway.existing_sandboxes
        if sandbox_id is None:
            # The client's gateway may have started one meanwhile, and the two look alike.
            return Removal.UNCONFIRMED if new else Removal.ALREADY_GONE
        if sandbox_id not in new:
            return Removal.ALREADY_GONE
        return self._remove_and_confirm(sandbox_id, lambda: sandbox_id not in self._live_sandbox_ids())

    def _remove_and_confirm(self, sandbox_id: str, is_gone: Callable[[], bool]) -> Removal:
        self._remove("sandbox", sandbox_id)
        return Removal.REMOVED if eventually(is_gone, self._options) else Removal.UNCONFIRMED
