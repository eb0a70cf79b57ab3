"""`copy_from`: a stack's first update copies the old agent's data, and none runs beside its gateway."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hermes_stacks.adopt.backup_zip import BackupZip
from hermes_stacks.errors import StackError, printable
from hermes_stacks.host_agent.adopt import existing, first_copy
from hermes_stacks.hosts.other_user import site_of_user
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan
from hermes_stacks.spec.copy_from import CopyFrom

_MOST_WARNINGS = 20
_UNSEEN = "If the Hermes that made this zip still has a gateway, stop it now: two must never share a bot."
_TOO_LATE = "`copy_from` copied nothing, because this stack has been up before and has a memory of its own."


@dataclass(frozen=True)
class FirstCopy:
    site: StackHost
    plan: Plan
    due: CopyFrom | None = None
    is_too_late: bool = False

    @classmethod
    def unless_in_use(cls, site: StackHost, plan: Plan, *, is_first: bool) -> Self:
        """Returns the copy that an update must make, if any.

        Raises, before the host is changed, if the source cannot be used or its gateway still runs.
        """
        if not (source := plan.stack.copy_from):
            return cls(site, plan)
        is_wanted = not site.call(first_copy.is_done, site.policy)
        copy = cls(site, plan, source if is_wanted and is_first else None, is_wanted and not is_first)
        copy._require_source(source)
        return copy

    def _require_source(self, source: CopyFrom) -> None:
        rival = ""
        try:
            if source.zip and self.due:
                BackupZip(Path(source.zip).expanduser())
            elif source.user and source.home and (self.due or self.plan.stack.gateway):
                site = site_of_user(self.site.host, source.user)
                if not (rival := site.call(existing.rival, source.user, source.home)) and self.due:
                    site.call(first_copy.require_ready, source.user, source.home)
        except StackError as error:
            raise StackError(f"{printable(str(error))}\nTo do without it, remove `copy_from`.") from None
        if rival:
            raise StackError(
                f"{printable(rival)}\nTwo gateways must never share a bot or a job, so this went no "
                "further. Afterwards, run the same command again."
            )

    def _data(self, source: CopyFrom) -> Iterator[bytes]:
        if source.user and source.home:
            return site_of_user(self.site.host, source.user).download(
                first_copy.send, source.user, source.home
            )
        return BackupZip(Path(source.zip or "").expanduser()).as_backup()

    def make(self, progress: Callable[[str], None]) -> list[str]:
        """Copies the old agent's data into the home, if that is due, and returns warnings."""
        if not (source := self.due):
            return []
        progress(f"Copying the agent's data from {source.home or source.zip}")
        self._require_source(source)  # preparing the host took a while
        try:
            said = self.site.upload(
                self._data(source), first_copy.receive, self.plan.layout.home, self.site.account
            )
        except StackError as error:
            raise StackError(f"The agent's data was not copied. {printable(str(error))}") from None
        more = [f"{len(said) - _MOST_WARNINGS} more files were not copied."] * (len(said) > _MOST_WARNINGS)
        unseen = [_UNSEEN] if source.zip and self.plan.stack.gateway else []
        return [*map(printable, said[:_MOST_WARNINGS]), *more, *unseen]

    @property
    def warnings(self) -> list[str]:
        return [_TOO_LATE] if self.is_too_late else []

    def record(self) -> None:
        if self.due:
            self.site.call(first_copy.record, self.site.policy)
