"""The guards around deletion, which are the same for every provider."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from hermes_stacks.clouds.errors import NotOursError
from hermes_stacks.clouds.interface import Access, Evidence, Leftover, Removal, Throwaway
from hermes_stacks.clouds.retries import Options, eventually

_THROWAWAY_TASK = re.compile(r"proof-[0-9a-f]{16}")


class BaseClient(ABC):
    backend: ClassVar[str]
    endpoint_variable: ClassVar[str]
    evidence_files: ClassVar[tuple[str, ...]] = ()
    blind_spot: ClassVar[str | None] = None
    scope_kind: ClassVar[str]
    has_one_sandbox: ClassVar[bool] = False

    def __init__(self, credentials: Mapping[str, str], options: Options) -> None:
        self._options = options

    @abstractmethod
    def validate(self) -> Access: ...

    @abstractmethod
    def leftovers(self, evidence: Evidence) -> list[Leftover]: ...

    @abstractmethod
    def _live_sandbox_ids(self) -> frozenset[str]: ...

    @abstractmethod
    def _remove(self, kind: str, id_: str) -> None:
        """Remove without asking whose it is. Succeeds when it is already gone."""

    def delete(self, leftover: Leftover) -> None:
        refusal = f"Left {leftover.kind} {leftover.id} alone"
        if leftover.backend != self.backend:
            raise NotOursError(f"{refusal}: it belongs to {leftover.backend}; use that backend's client.")
        if not leftover.ours:
            raise NotOursError(f"{refusal}: {leftover.reason}; if it is yours, delete it at the provider.")
        self._remove(leftover.kind, leftover.id)

    def begin_throwaway(self) -> Throwaway:
        return Throwaway(f"proof-{secrets.token_hex(8)}", self._live_sandbox_ids())

    def end_throwaway(self, throwaway: Throwaway, sandbox_id: str | None = None) -> Removal:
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
