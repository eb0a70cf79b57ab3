"""The whole of `move`: the new host, the agent's data, the stack file and the state."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property

from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.host_agent.move import arriving
from hermes_stacks.host_agent.system import locks
from hermes_stacks.hosts.generation import NO_RECORD, needs_an_update
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.move import InDoubt, Move, mark_on
from hermes_stacks.operations.promotion import has_a_moving_tag
from hermes_stacks.plan.changes import stack_changes
from hermes_stacks.plan.planner import make_plan, notices
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.engine_events import operate
from hermes_stacks.project.loading import StackFile, with_digests
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.relocation import Relocation, host_named
from hermes_stacks.project.state import Deployment, State
from hermes_stacks.resources.inputs import site_of
from hermes_stacks.resources.standby import Standby
from hermes_stacks.trees import Tree

_BY_HAND = "Use `destroy`, `backup`, `up` and `restore`, as docs/moving.md says."


@dataclass(frozen=True)
class Moving:
    """A move as the stack file, the state and the two hosts have it now. It may have been begun before."""

    project: Project
    name: str
    address: str

    @cached_property
    def _relocation(self) -> Relocation:
        file = self.project.load(self.name)
        if file.made_by:
            raise UsageError(f"Your own program says where {self.name} runs. {_BY_HAND}")
        if file.context.stack.is_cloud or file.context.stack.ssh:
            reason = "two hosts cannot share its sandbox, as they would have to for a while"
            raise UsageError(
                f"{self.name} uses the {file.context.stack.backend} backend, and {reason}. {_BY_HAND}"
            )
        return Relocation(self.project, file, self.address, "--to")

    @cached_property
    def file(self) -> StackFile:
        """The stack on its new host."""
        return self._relocation.loaded(sources=True)

    @cached_property
    def old(self) -> DeployedStack:
        return DeployedStack(self.project, self._relocation.before.context)

    @cached_property
    def new(self) -> StackHost:
        context = self.file.context
        return StackHost.of(
            context.stack.host, context.layout, f"{self.project.name}/{self.name}"
        ).resolved()[0]

    @cached_property
    def _state(self) -> Deployment:
        return State(self.project.root).deployment(self.name)

    @property
    def is_in_file(self) -> bool:
        """Whether the stack file names the new host already, as it does once the agent runs there."""
        before = self._relocation.before.context.stack.host
        return before.model_copy(update={"host_key": None}) == self.file.context.stack.host

    def _way_to_purge(self, host: object) -> str:
        return f"hermes-stacks purge {self.name} --host {host}"

    def require_possible(self) -> None:
        """Raises unless the move can begin or go on. It changes nothing."""
        if self.is_in_file:
            return
        name, old, before = self.name, self.old, self._relocation.before
        if before.context.stack.dedicated != self.file.context.stack.dedicated:
            raise UsageError(f"On that host, {name} would have another `account.mode`. {_BY_HAND}")
        old.require_up()
        if old.hermes.site.machine == self.new.machine:
            raise UsageError(
                f"{name} is on that machine. For a new address, change `host` and run `up --no-refresh`."
            )
        if mark_on(old.hermes.site):
            return
        if not old.generation or old.generation.void_because:
            raise needs_an_update(name, old.generation.void_because if old.generation else NO_RECORD)
        stated = StoredPlan.of(make_plan(with_digests(before.context)), before.values)
        if pending := [
            key for key in stack_changes(old.generation.plan, stated) if key.split(".")[0] != "host"
        ]:
            raise UsageError(
                printable(f"The stack file has changes that are not in force: {', '.join(pending)}. ")
                + f"Undo them, or run `hermes-stacks up {name}` first."
            )
        if [site_of(claim).machine for claim in self._state.resources("Claim")] != [old.hermes.site.machine]:
            raise UsageError(
                f"The state does not have {name} on its host. Run `hermes-stacks up {name}` first."
            )
        new, machine = self.new, str(old.hermes.site.machine)
        new.call(arriving.require_vacant, new.policy, new.owner, machine, self._way_to_purge(self.address))

    def _prepare(self, move: Move) -> None:
        generation, secrets = self.old.generation, self.file.context.stack.secrets
        assert generation
        values = PulumiStack(self.project, self.name).secrets() if secrets else {}
        standby, plan, image_id = Standby(self.file, self.new, self._state), self.old.plan, ""
        claim = standby.claim()
        move.expect()
        if has_a_moving_tag(plan):
            image_id = generation.prepared.image_id
        made = standby.bring_up(claim, values, image_id if plan.stack.promote_from else "", move.progress)
        move.require_model(made.report)
        if image_id.rpartition(":")[2] not in made.generation.prepared.image_id:
            move.warnings.append(f"The image's tag leads to another image on {self.new.host}.")

    def _carry(self, move: Move, shielded: Callable[[], None]) -> None:
        """Leaves the agent running on the new host, or raises."""
        try:
            if mark_on(move.old):
                shielded()
                if move.settle():
                    return
            self._prepare(move)
            move.copy_while_it_works()
            shielded()
            move.hand_over()
        except StackError as error:
            again = "To go on, run the same command again."
            again += "" if isinstance(error, InDoubt) else f" To give up: {self._way_to_purge(self.address)}"
            raise StackError(f"{error}\n{move.how_it_stands()}\n{again}") from None

    def _record(self, progress: Callable[[str], None], warnings: list[str]) -> Tree:
        """Has the engine take the stack off the old host, and prove it where it runs."""
        try:
            arguments = ["up", "--yes", "--skip-preview", "--refresh=false"]
            done = operate(PulumiStack(self.project, self.name), arguments, progress)
        except StackError as error:
            raise StackError(
                f"{error}\nThe stack file names {self.new.host}, but the move has not finished. Run it again."
            ) from None
        usual = [text for _, text in notices(make_plan(self.file.context))]
        warnings += (notice for notice in done.notices if notice not in usual)
        return done.outputs

    def _notices(self, outputs: Tree, left: str) -> list[str]:
        stack, host = self.file.context.stack, self.new.host
        domains = sorted(set(stack.domains.values()))
        found = [f"Point {domain} at {host}. Until then, nobody is answered there." for domain in domains]
        for listener, port in (outputs.get("ports") or {}).items():
            if (self._state.outputs.get("ports") or {}).get(listener, port) != port:
                found.append(f"gateway.{listener} has the port {int(port)} there.")
        if stack.backup and stack.backup.repository.startswith("/"):
            found.append(
                f"Unless it is a share, the snapshots so far stay in {stack.backup.repository} on {left}."
            )
        return found

    def _came_from(self) -> str:
        """Asks the new host where its last move came from. The answer goes into a command to paste."""
        with suppress(UsageError):
            return host_named(self.new.call(arriving.came_from, self.new.policy), "").typed
        return ""

    def run(self, progress: Callable[[str], None], shielded: Callable[[], None]) -> Tree:
        """Moves the stack, or finishes its move, and returns the details for the output.

        It calls `shielded` before the agent is stopped. From then on, it should be let run to its end.
        """
        self.require_possible()
        resources = [*self._state.resources("Claim"), *self._state.resources("Generation")]
        left = next((site.host for site in map(site_of, resources) if site.machine != self.new.machine), None)
        warnings: list[str] = []
        if not self.is_in_file:
            move = Move(self.old, self.new, progress, warnings=warnings)
            self._carry(move, shielded)
            try:
                move.copy_connections()
            except StackError as error:
                warnings.append(f"The record of its connections stays on {move.old.host}. {error}")
            self._relocation.save()
        elif not left:
            DeployedStack(self.project, self.file.context).require_up()
            return {"host": str(self.new.host), "has_moved": False, "left": self._came_from(), "notices": []}
        shielded()
        outputs = self._record(progress, warnings)
        address = left.typed if left else ""
        return {
            "host": str(self.new.host),
            "has_moved": True,
            "left": address,
            "notices": warnings + self._notices(outputs, address),
        }


def one_at_a_time(moving: Moving, progress: Callable[[str], None]) -> AbstractContextManager[None]:
    """Holds a lock on the new host, so that a second run waits for one that has outlived its command."""
    new = moving.new
    return new.holding(
        lambda: progress("Waiting for another move"), locks.hold, new.policy, f"move.{moving.name}"
    )
