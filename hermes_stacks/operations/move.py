"""Carries a live agent and its data from one host to another. docs/architecture.md has the steps."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from pydantic import BaseModel, StringConstraints, TypeAdapter

from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.host_agent.move import arriving, leaving, marks, records
from hermes_stacks.host_agent.protocol import BROKER
from hermes_stacks.host_agent.update import running
from hermes_stacks.hosts.answers import Line, answer_of
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.backup import places_of
from hermes_stacks.operations.by_host import by_host
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.status import health_on
from hermes_stacks.proof.results import Report
from hermes_stacks.services.backup import id_kind
from hermes_stacks.trees import Tree

T = TypeVar("T")
PATIENCE_SECONDS = 120  # with a host that does not answer while neither runs the agent
_MOST_LIVE_PASSES, _QUICK_PASS_SECONDS = 4, 3
_Hex = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]*$")]


class _LastBackup(BaseModel, defer_build=True):
    saved_at: float = 0
    snapshot: _Hex = ""


class _Keepsakes(BaseModel, defer_build=True):
    salt: _Hex
    since: float
    last_backup: _LastBackup


class _TakenOver(BaseModel, defer_build=True):
    stays: bool
    failure: Line


class InDoubt(StackError):
    """The old host may have given the agent up, and the new one may not have started it."""


def mark_on(site: StackHost, ask: Callable[[str], marks.Hold | None] = marks.hold_of) -> marks.Hold | None:
    with answer_of(site.host):
        return TypeAdapter(marks.Hold | None).validate_python(site.call(ask, site.policy))


def _insisting(attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return attempt()
        except StackError as error:
            if time.monotonic() >= deadline:
                raise InDoubt(str(error)) from None
        time.sleep(1)


@dataclass
class Move:
    """One run of `move`, from a stack that is up to a host on which it has a claim."""

    deployed: DeployedStack
    new: StackHost
    progress: Callable[[str], None]
    ticket: str = field(default_factory=lambda: uuid.uuid4().hex)
    warnings: list[str] = field(default_factory=list)

    @property
    def old(self) -> StackHost:
        return self.deployed.hermes.site

    def _keepsakes(self) -> _Keepsakes:
        with answer_of(self.old.host):
            return _Keepsakes.model_validate(self.old.call(leaving.keepsakes, self.old.policy))

    def expect(self) -> None:
        """Holds the new host's gateway back. It must come before the stack is brought up there."""
        old, new = self.old, self.new
        new.call(
            arriving.expect, new.policy, self.ticket, old.host.typed, str(old.machine), self._keepsakes().salt
        )

    def require_model(self, proof: Report) -> None:
        """Raises if only the old host can use the model. To an update, that is an outage and no failure."""
        for check in (each for each in proof.checks if each.id == "model.key" and each.status != "passed"):
            (group,) = by_host(self.deployed.project, [self.deployed.context])
            if health_on(group)[0].model == "accepted":
                raise StackError(printable(f"The model does not work from {self.new.host}: {check.detail}."))

    def _copy(self, *, is_first: bool = False) -> list[str]:
        old, new, ticket = self.old, self.new, self.ticket
        ((_, folders),) = places_of(self.deployed, must_be_up=True)
        ids = id_kind(self.deployed.context, self.deployed.plan.sandbox)
        chunks = old.download(leaving.send, old.policy, ticket, is_first, folders, ids)
        with answer_of(new.host):
            return list(
                map(printable, new.upload(chunks, arriving.receive, new.policy, ticket, is_first, ids))
            )

    def copy_while_it_works(self) -> None:
        """Copies the data, and then what changed meanwhile, until little is left for the last pass."""
        for number in range(_MOST_LIVE_PASSES):
            self.progress(
                "Copying what has changed" if number else "Copying the data, while the agent answers"
            )
            began = time.monotonic()
            self._copy(is_first=not number)
            if number and time.monotonic() - began < _QUICK_PASS_SECONDS:
                return

    def _seal(self, kept: _Keepsakes) -> None:
        old, new, plan = self.old, self.new, self.deployed.plan
        if plan.has_service(BROKER):
            new.upload(old.download(records.send_ledger, old.policy), records.receive_ledger, new.policy)
        is_shared = plan.stack.backup and not plan.stack.backup.repository.startswith("/")
        last: Tree = (
            kept.last_backup.model_dump() | {"notes": {}} if is_shared and kept.last_backup.snapshot else {}
        )
        new.call(arriving.seal, new.policy, self.ticket, kept.since, last)

    def hand_over(self) -> None:
        """Stops the old agent, copies the rest, and starts the new one. After a failure, the old one runs."""
        old, generation, kept = self.old, self.deployed.generation, self._keepsakes()
        assert generation
        waiting, has_moved = "Waiting for an update of this stack", False
        try:
            with old.holding(lambda: self.progress(waiting), leaving.hold, old.policy, self.ticket):
                self.progress("Stopping the old gateway, once its turns have finished")
                old.call(leaving.stop, old.policy, self.ticket, generation.proven_at)
                self.progress("Copying the rest")
                self.warnings += self._copy()
                self._seal(kept)
                failure = None
                try:
                    old.call(
                        leaving.release, old.policy, self.ticket, self.new.host.typed, str(self.new.machine)
                    )
                except StackError as error:
                    failure = error  # it may have been done all the same
                if not (has_moved := self.settle()):
                    raise failure or StackError(f"{old.host} took the move back.")
        except StackError as error:
            # The end of the lock's connection replaces an error with its own.
            if isinstance(error.__context__, InDoubt):
                raise error.__context__ from None
            if not has_moved:
                raise

    def settle(self) -> bool:
        """Starts the agent on the new host if the old one has given it up, and returns whether it has.

        If the new host cannot run it, the old one takes it back, and this raises.
        """
        old, new = self.old, self.new
        if not (mark := _insisting(lambda: mark_on(old, leaving.decided))):
            return False
        if (mark.side, mark.machine) != ("left", new.machine):
            raise UsageError(
                printable(
                    f"{self.deployed.name} is in the middle of a move between {old.host} and {mark.peer}."
                )
                + " Finish that first."
            )
        self.progress(f"Starting the agent on {new.host}")
        answer = _insisting(
            lambda: new.call(arriving.take_over, new.policy, list(mark), old.host.typed, str(old.machine))
        )
        with answer_of(new.host):
            outcome = _TakenOver.model_validate(answer)
        if not outcome.stays:
            self.progress("Going back")
            _insisting(lambda: old.call(leaving.take_back, old.policy, mark.ticket))
            raise StackError(f"On {new.host}: {outcome.failure}")
        if outcome.failure:
            self.warnings.append(f"It has had a message on {new.host}, so it stays, but {outcome.failure}")
        return True

    def copy_connections(self) -> None:
        old, new = self.old, self.new
        if old.account:
            lines = old.download(records.send_connections, old.policy, old.account)
            new.upload(lines, records.receive_connections, new.policy)

    def how_it_stands(self) -> str:
        """Says where the agent is after a failure before or in the hand-over."""
        old, name = self.old, self.deployed.name
        try:
            if mark_on(old):
                return f"{name} is stopped on {old.host}. It is NOT known whether it runs on {self.new.host}."
            is_due = self.deployed.plan.stack.gateway and not old.call(running.is_paused, old.policy)
            if is_due and old.call(running.gateway_state, old.policy) != "active":
                return f"{name} is still on {old.host} with all its data, but its gateway is NOT running."
        except StackError:
            return f"{old.host} does not answer. Unless it had given {name} up, it runs it again by itself."
        return f"{name} is still on {old.host}, with all its data."
