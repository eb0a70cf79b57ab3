"""Runs an update's steps: brings a stack to a new generation, or leaves it with the one that it had."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from hermes_stacks.errors import StackError, printable
from hermes_stacks.host_agent.broker import search, trials
from hermes_stacks.host_agent.system import locks
from hermes_stacks.host_agent.update import cleanup, running, transaction
from hermes_stacks.host_agent.update.generations import IMAGE_ID
from hermes_stacks.hosts.generation import Generation, Prepared
from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.first_copy import FirstCopy
from hermes_stacks.operations.update.contract import Contract
from hermes_stacks.operations.update.outcomes import UNKNOWN, NotProven, after_failure, paused_notice
from hermes_stacks.operations.update.preparation import Preparation
from hermes_stacks.operations.update.situation import situation_of
from hermes_stacks.operations.update.steps import Situation, Step, steps_for
from hermes_stacks.plan import changes
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.results import Report
from hermes_stacks.proof.run import prove


@dataclass(frozen=True)
class Updated:
    generation: Generation
    report: Report
    situation: Situation


class _Update:
    # Each is set by a step, for those after it.
    candidate: Generation
    view: list[list[str]]
    report: Report

    def __init__(
        self, site: StackHost, desired: DesiredState, progress: Callable[[str], None], held: ExitStack
    ) -> None:
        self.site, self.desired, self.progress, self.held = site, desired, progress, held
        self.id, self.plan = uuid.uuid4().hex, desired.plan.plan()
        self.observed = observed = Observation.of(site, self.plan.layout.home, with_roles=True)
        self.previous = observed.generation
        self.preparation = Preparation(site, desired, observed, progress)
        self.changed_secrets = self._files().changed_secrets(observed.files)
        self.situation = situation_of(site, desired, observed, self.preparation, self.changed_secrets)
        self.contract = Contract(site, self.plan, desired.machine["python"])
        self.first_copy = FirstCopy.unless_in_use(site, self.plan, is_first=not self.previous)
        has_something = self.situation.is_live or observed.stamp != "missing"
        self.goes_back = has_something and (self.plan.stack.on_failure == "rollback" or desired.has_moved)
        self.is_stopped = self.may_be_committed = False
        self.warnings: list[str] = []

    def run(self) -> Updated:
        actions: dict[Step, Callable[[], None]] = {
            "download": self._download,
            "wait for its turn": self._wait_for_turn,
            "let turns finish": self._let_turns_finish,
            "stop": self._stop,
            "apply roles": self._apply_roles,
            "copy data": self._copy_data,
            "stage files": self._stage_files,
            "renew the broker": self._renew_broker,
            "rehearse": self._rehearse,
            "switch": partial(self._switch, then_start=False),
            "switch and start": partial(self._switch, then_start=True),
            "prove": self._prove_in_place,
            "start": self._start,
            "narrow the allowlist": self._narrow_allowlist,
            "check the live agent": self._check_live_agent,
            "commit": self._commit,
        }
        self._begin()
        for step in steps_for(self.situation):
            actions[step]()
        return Updated(self.candidate, self.report, self.situation)

    def _files(self, image_id: str = "") -> HomeFiles:
        return HomeFiles(self.site, self.plan, self.desired.machine["python"], image_id, self.desired.secrets)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs one step of the host's transaction."""
        return self.site.call(function, self.site.policy, self.id, *arguments)

    def _begin(self) -> None:
        site, owned = self.site, self.preparation.before.owned
        journal = {
            "trial": self.id,
            "owner": site.owner,
            "account": site.account,
            "home": self.plan.layout.home,
            "goes_back": self.goes_back,
            "was_running": self.situation.is_live,
            "reloads": {item["path"]: item["reload"] for item in owned if "reload" in item},
            "services": self.plan.services,
        }
        self.warnings += site.call(transaction.begin, site.policy, journal)
        self.warnings += [paused_notice(self.plan.name)] if self.situation.is_paused else []

    def _download(self) -> None:
        self.preparation.download()
        self.contract.require()

    def _wait_for_turn(self) -> None:
        """Takes the host's lock, so that no other running gateway is switched until this update ends."""
        on_wait = partial(self.progress, "Waiting for another gateway on this host to switch")
        self.held.enter_context(self.site.holding(on_wait, locks.hold, self.site.policy, "switch"))

    def _let_turns_finish(self) -> None:
        self.progress("Letting running turns finish")
        ports = (self.previous.plan.plan() if self.previous else self.plan).ports
        self.site.call(running.wait_until_idle, self.site.policy, self.plan.layout.home, ports)

    def _stop(self) -> None:
        self.is_stopped = True
        self._call(transaction.stop_for_roles, self.situation.replaces_sandbox)

    def _apply_roles(self) -> None:
        """Applies the roles, with both allowlists under a live agent, and makes the candidate generation."""
        preparation, is_live = self.preparation, self.situation.is_live and not self.is_stopped
        prepared, target = preparation.apply(preparation.roles_for_both if is_live else preparation.roles)
        self.candidate = self._candidate(prepared, target)
        self.contract.require()
        # Only now is it known which image a name has led to.
        if self.desired.proven_image.rpartition(":")[2] not in prepared.image_id:
            raise StackError(
                f"On {self.site.host}, {self.plan.context.image_reference} is not the image that was proven "
                "under that name. Name the image by its digest, as NAME@sha256:..., and promote that."
            )
        earlier_id = self.observed.files.get(f"{self.site.policy}/{IMAGE_ID}", {}).get("text", "").strip()
        if earlier_id and prepared.image_id not in ("", earlier_id):
            self.situation = replace(self.situation, replaces_sandbox=True)

    def _candidate(self, prepared: Prepared, target: Prepared) -> Generation:
        plan, previous = self.desired.plan, self.previous
        if earlier := self.desired.rollback_target:
            return earlier.model_copy(update={"prepared": prepared, "target": target})
        number = max(self.observed.numbers, default=0) + 1
        made = Generation(number=number, plan=plan, prepared=prepared, target=target)
        if not previous:
            return made
        keys = changes.stack_changes(previous.plan, plan, self.changed_secrets)
        return made.model_copy(update={"replaced": previous.number, "changes": list(keys)})

    def _copy_data(self) -> None:
        self.warnings += self.first_copy.make(self.progress)

    def _stage_files(self) -> None:
        self.progress("Writing Hermes's files")
        # Read anew: your own Hermes may have changed its settings while the roles ran.
        found = (
            self.observed if self.site.account else Observation.of(self.site, self.plan.layout.home)
        ).files
        files = self._files(self.candidate.prepared.image_id)
        self.view = self._call(transaction.stage, files.rendered(found, self.desired.written_before))

    def _renew_broker(self) -> None:
        """Tries the new keys, and gives the broker its new files. The rehearsal goes through it."""
        is_new = set(self.changed_secrets) & set(self.plan.stand_ins)
        for name, reason in self.site.call(trials.refused_keys, self.site.policy) if is_new else ():
            fix = f"set another with `hermes-stacks secret set {self.plan.name} {name}`, and run `up`"
            raise StackError(printable(f"The new {name} does not work: {reason}.") + f"\n    fix: {fix}")
        self._call(transaction.renew_services, self.plan.ports)

    def _report(self, generation: Generation, **options: Any) -> Report:
        candidate = generation.model_dump(mode="json")
        request = Request(self.plan.name, self.site.owner, generation.plan.values, candidate=candidate)
        return prove(replace(request, **options), self.progress)

    def _prove(self, **options: Any) -> Report:
        """Proves the candidate with its roles as they were applied, which may be with both allowlists."""
        plan = self.candidate.plan.model_copy(update={"roles": self.candidate.prepared.roles})
        if not (report := self._report(self.candidate.model_copy(update={"plan": plan}), **options)).ok:
            raise NotProven(report)
        return report

    def _rehearse(self) -> None:
        self.report = self._prove(view=self.view, replaces_sandbox=self.situation.replaces_sandbox)

    def _prove_in_place(self) -> None:
        self.report = self._prove()

    def _start_arguments(self) -> list[Any]:
        """Returns the files to stamp, and the platforms that must connect since they were connected."""
        platforms = None
        if gateway := self.plan.stack.gateway:
            platforms = [
                name for name in gateway.hermes_names if name not in self.observed.unconnected(gateway)
            ]
        return [self._files(self.candidate.prepared.image_id).stamped, platforms]

    def _switch(self, *, then_start: bool) -> None:
        if then_start:
            self.progress("Switching the gateway")
        self.is_stopped = True
        situation, starting = self.situation, self._start_arguments() if then_start else None
        self._call(transaction.switch, situation.replaces_sandbox, situation.database_versions, starting)

    def _start(self) -> None:
        if self.situation.has_gateway and not self.situation.is_paused:
            self.progress("Starting the gateway")
        self._call(transaction.start, *self._start_arguments())

    def _narrow_allowlist(self) -> None:
        self.site.call(running.wait_until_idle, self.site.policy, self.plan.layout.home, self.plan.ports)
        prepared = self.preparation.narrow(self.candidate.prepared)
        self.candidate = self.candidate.model_copy(update={"prepared": prepared})
        self._prove(only=["account.*", "hermes.code"])

    def _check_live_agent(self) -> None:
        later = self._prove(after_switch=True)
        self.report.checks.extend(later.checks)
        self.warnings += later.warnings

    def _unconnected_warnings(self) -> list[str]:
        if not (gateway := self.plan.stack.gateway):
            return []
        lacking = Observation.of(self.site, self.plan.layout.home).unconnected(gateway)
        return [
            f"The gateway is NOT connected to {name}, so nobody is answered there: {reason}"
            for name, reason in lacking.items()
        ]

    def _commit(self) -> None:
        """Records the generation. Once the host has committed, nothing may lead to `go_back`."""
        site, report = self.site, self.report
        report.warnings.extend([*self.warnings, *self.first_copy.warnings, *self._unconnected_warnings()])
        results = {"checks": list(map(asdict, report.checks)), "hermes_version": report.hermes_version}
        results |= {"proven_at": report.checked_at}
        self.candidate = self.candidate.model_copy(update=results | {"model_endpoint": report.model_endpoint})
        self.progress(f"Recording generation {self.candidate.number}")
        self.first_copy.record()
        record, self.may_be_committed = self.candidate.model_dump(mode="json"), True
        try:
            self._call(transaction.commit, record)
        except StackError:
            self.may_be_committed = site.call(transaction.is_committed, site.policy, record)
            if not self.may_be_committed:
                raise
        try:
            if site.account and set(self.plan.stand_ins) - set(
                self.previous.plan.plan().stand_ins if self.previous else ()
            ):
                site.call(search.wipe_copies, site.policy, site.account, self.plan.layout.home)
            site.call(cleanup.tidy, site.policy, site.account, self.plan.layout.software)
        except StackError as error:
            report.warnings.append(f"What earlier generations left could not be deleted. {error}")

    def go_back(self, failure: StackError) -> StackError:
        """Undoes the steps so far. Returns the error to end with, which says how the stack now stands."""
        site, previous, obstacles = self.site, self.previous, []
        if self.may_be_committed:
            return StackError(f"{failure}\n{UNKNOWN}")
        try:
            if self.goes_back:
                self.progress("Going back")
                if self.is_stopped and self.preparation.undoing_needs_a_stop():
                    self._stop()
                self.preparation.undo()
        except StackError as error:
            obstacles.append(str(error))
        try:
            site.call(transaction.roll_back, site.policy, not obstacles)
            now = Observation.of(site, self.plan.layout.home)
        except StackError as error:
            return StackError("\n".join(dict.fromkeys([str(failure), *obstacles, str(error), UNKNOWN])))
        # A host that fails one generation's proof may fail the other's too.
        again = None
        if previous and previous.void_because:
            failure = StackError(
                f"{failure}\nThe generation before it is not proven: {previous.void_because}."
            )
        elif isinstance(failure, NotProven) and previous and now.stamp != "missing":
            with suppress(StackError):
                again = self._report(
                    previous.model_copy(update={"plan": previous.plan.reached_as(self.plan)})
                )
            if again and not again.ok and now.gateway != "active":
                site.call(running.withdraw, site.policy, site.account)
                now = replace(now, stamp="missing")
        has_gateway = self.situation.is_live or self.situation.has_gateway
        return after_failure(
            failure, obstacles, now, again, has_gateway=has_gateway, was_stopped=self.is_stopped
        )


def update(site: StackHost, desired: DesiredState, progress: Callable[[str], None]) -> Updated:
    on_wait = partial(progress, "Waiting for another update of this stack")
    with site.holding(on_wait, transaction.hold, site.policy), ExitStack() as held:
        attempt = _Update(site, desired, progress, held)
        attempt.contract.require_if_there()
        try:
            return attempt.run()
        except StackError as failure:
            raise attempt.go_back(failure) from None
