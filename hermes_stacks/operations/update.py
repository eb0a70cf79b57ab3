"""Prepare, prove, switch: brings a stack to a new generation, or leaves it with the one that it had."""

import json
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.system import locks
from hermes_stacks.host_agent.update import cleanup, running, transaction
from hermes_stacks.host_agent.update.generations import IMAGE_ID
from hermes_stacks.hosts.generation import EARLIER_RELEASE, Generation, Prepared
from hermes_stacks.hosts.home_files import HomeFiles
from hermes_stacks.hosts.installation import located_hermes
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.contract import Contract
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.operations.first_copy import FirstCopy
from hermes_stacks.operations.outcomes import UNKNOWN, NotProven, after_failure, paused_notice
from hermes_stacks.operations.preparation import Preparation
from hermes_stacks.plan import agent, changes
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.results import Report
from hermes_stacks.proof.run import prove


def _has_later_checks(plan: Plan) -> bool:
    """Asked of the plan, since loading the catalogue would slow every update."""
    return agent.has_contents(plan.stack) or any(each.domain for each in plan.stack.listeners.values())


class _Update:
    def __init__(
        self, site: StackHost, wanted: DesiredState, progress: Callable[[str], None], held: ExitStack
    ) -> None:
        self.site, self.wanted, self.progress, self.held = site, wanted, progress, held
        self.id, self.plan = uuid.uuid4().hex, wanted.plan.plan()
        self.seen = seen = Observation.of(site, self.plan.layout.home, with_roles=True)
        self.previous = seen.generation
        self.is_live = seen.gateway == "active"
        has_something = self.is_live or seen.stamp != "missing"
        self.goes_back = has_something and self.plan.stack.on_failure == "rollback"
        self.is_stopped = self.has_turn = self.may_be_committed = False
        self.python = wanted.machine["python"]
        self.preparation = Preparation(site, wanted, seen, progress)
        self.contract = Contract(site, self.plan, self.python)
        self.first_copy = FirstCopy.unless_in_use(site, self.plan, is_first=not self.previous)

    def _files(self, image_id: str = "") -> HomeFiles:
        return HomeFiles(self.site, self.plan, self.python, image_id, self.wanted.secrets)

    def _begin(self) -> list[str]:
        """Returns warnings."""
        site, owned = self.site, self.preparation.before.owned
        undoing = {
            "trial": self.id,
            "owner": site.owner,
            "account": site.account,
            "home": self.plan.layout.home,
            "goes_back": self.goes_back,
            "was_running": self.is_live,
            "reloads": {item["path"]: item["reload"] for item in owned if "reload" in item},
        }
        return site.call(transaction.begin, site.policy, undoing)

    def _wait_until_idle(self) -> None:
        if self.is_live and not self.is_stopped:
            self.progress("Letting running turns finish")
            ports = (self.previous.plan.plan() if self.previous else self.plan).ports
            self.site.call(running.wait_until_idle, self.site.policy, self.plan.layout.home, ports)

    def _take_turn(self) -> None:
        """From here to the end, no other running gateway on this host is switched."""
        if self.is_live and not self.has_turn:
            on_wait = partial(self.progress, "Waiting for another gateway on this host to switch")
            self.held.enter_context(self.site.holding(on_wait, locks.hold, self.site.policy, "switch"))
            self.has_turn = True
            self._wait_until_idle()

    def _replaces_sandbox(self, image_id: str = "") -> bool:
        files, found = self._files(), self.seen.files
        old_id = found.get(f"{self.site.policy}/{IMAGE_ID}", {}).get("text", "").strip()
        return bool(
            files.sandbox_settings(found) != changes.planned_sandbox(self.wanted.plan)
            or set(files.changed_secrets(found)) & set(self.plan.stack.secret_variables.values())
            or self.plan.workspace in self.preparation.drift
            or running.BROKEN_SANDBOX in self.seen.sandboxes
            or (old_id and image_id and old_id != image_id)
        )

    def _stop_for_roles(self) -> None:
        self.is_stopped = True
        self.site.call(transaction.stop_for_roles, self.site.policy, self.id, self._replaces_sandbox())

    def _prepare(self) -> tuple[Prepared, Prepared]:
        preparation, roles = self.preparation, self.preparation.roles
        if preparation.needs_a_stop:
            if self.is_live:
                preparation.download()
                self.contract.require()
            self._take_turn()
            self._stop_for_roles()
        elif self.is_live:
            roles = preparation.roles_for_both
            if preparation.restarts_something(roles):
                self._wait_until_idle()
        return preparation.apply(roles)

    def _report(self, generation: Generation, **options: Any) -> Report:
        request = Request(
            self.plan.name,
            self.site.owner,
            generation.plan.values,
            candidate=generation.model_dump(mode="json"),
        )
        return prove(replace(request, **options), self.progress)

    def _prove(self, generation: Generation, **options: Any) -> Report:
        # As they were applied, which for a while may be with both allowlists.
        plan = generation.plan.model_copy(update={"roles": generation.prepared.roles})
        if not (report := self._report(generation.model_copy(update={"plan": plan}), **options)).ok:
            raise NotProven(report)
        return report

    def _versions(self) -> list[str]:
        """Those whose databases are saved, and put back. Empty while Hermes stays the same."""
        if not self.plan.stack.install:
            return []
        old = self.previous.hermes_version if self.previous else ""
        if not self.previous:  # release 0.1.0 kept no record
            with suppress(KeyError, ValueError):
                command = json.loads(self.seen.files[f"{self.site.policy}/enter.json"]["text"])["hermes"]
                old = located_hermes(self.site, command)["version"]
        new = self.plan.context.hermes.version
        return [] if old in ("", new) else [old, *([new] if self.wanted.again else [])]

    def _platforms(self) -> list[str] | None:
        """Those that the old gateway is connected to, and the new one therefore must be."""
        if not (gateway := self.plan.stack.gateway):
            return None
        return [name for name in gateway.hermes_names if name not in self.seen.unconnected(gateway)]

    def _candidate(self, prepared: Prepared, target: Prepared) -> Generation:
        plan, previous = self.wanted.plan, self.previous
        if again := self.wanted.again:
            return again.model_copy(update={"prepared": prepared, "target": target})
        number = max(self.seen.numbers, default=0) + 1
        made = Generation(number=number, plan=plan, prepared=prepared, target=target)
        if not previous:
            return made
        keys = changes.stack_changes(previous.plan, plan, self._files().changed_secrets(self.seen.files))
        return made.model_copy(update={"replaced": previous.number, "changes": list(keys)})

    def run(self) -> tuple[Generation, Report]:
        site, policy = self.site, self.site.policy
        warnings = self._begin() + ([paused_notice(self.plan.name)] if self.seen.paused else [])
        candidate = self._candidate(*self._prepare())
        self.contract.require()
        warnings += self.first_copy.make(self.progress)

        self.progress("Writing Hermes's files")
        files, reset = (
            self._files(candidate.prepared.image_id),
            self._replaces_sandbox(candidate.prepared.image_id),
        )
        # Read anew: your own Hermes may have changed its settings while the roles ran.
        found = self.seen.files if site.account else Observation.of(site, self.plan.layout.home).files
        view = site.call(
            transaction.stage, policy, self.id, files.rendered(found, self.wanted.written_before)
        )
        versions, starting = self._versions(), (files.stamped, self._platforms())
        mountable = all(
            found.get(path, {}).get("ownership", "").startswith("root:") for path in files.paths[:2]
        )
        # Another version of Hermes could migrate the live databases, so it is never rehearsed.
        if self.is_live and mountable and not (self.is_stopped or versions):
            report = self._prove(candidate, view=view, replaces_sandbox=reset)
            self._take_turn()
            self.progress("Switching the gateway")
            self.is_stopped = True
            site.call(transaction.switch, policy, self.id, reset, versions, list(starting))
        else:
            self._take_turn()
            self.is_stopped = True
            site.call(transaction.switch, policy, self.id, reset, versions, None)
            report = self._prove(candidate)
            if self.plan.stack.gateway and not self.seen.paused:
                self.progress("Starting the gateway")
            site.call(transaction.start, policy, self.id, *starting)

        if candidate.prepared.roles != self.preparation.roles:  # only the new allowlist is needed now
            site.call(running.wait_until_idle, self.site.policy, self.plan.layout.home, self.plan.ports)
            candidate = candidate.model_copy(update={"prepared": self.preparation.narrow(candidate.prepared)})
            self._prove(candidate, only=["account.*", "hermes.code"])
        if _has_later_checks(self.plan):
            later = self._prove(candidate, after_switch=True)
            report.checks.extend(later.checks)
            warnings += later.warnings
        if gateway := self.plan.stack.gateway:
            for name, reason in Observation.of(site, self.plan.layout.home).unconnected(gateway).items():
                warnings.append(
                    f"The gateway is NOT connected to {name}, so nobody is answered there: {reason}"
                )
        report.warnings.extend(warnings)
        results = {"checks": list(map(asdict, report.checks)), "hermes_version": report.hermes_version}
        proven = candidate.model_copy(
            update=results | {"proven_at": report.checked_at, "model_endpoint": report.model_endpoint}
        )
        self.progress(f"Recording generation {proven.number}")
        self.first_copy.record()
        report.warnings.extend(self._commit(proven))
        return proven, report

    def _commit(self, proven: Generation) -> list[str]:
        """Returns warnings. Once the host has committed, nothing may lead to `go_back`."""
        site, made = self.site, proven.model_dump(mode="json")
        self.may_be_committed = True
        try:
            site.call(transaction.commit, site.policy, self.id, made)
        except StackError:
            self.may_be_committed = site.call(transaction.is_committed, site.policy, made)
            if not self.may_be_committed:
                raise
        try:
            site.call(cleanup.tidy, site.policy, site.account, self.plan.layout.software)
        except StackError as error:
            return [f"What earlier generations left could not be deleted. {error}"]
        return []

    def go_back(self, failure: StackError) -> StackError:
        """Returns the error to end with, which says how the stack now stands."""
        site, obstacles = self.site, []
        if self.may_be_committed:
            return StackError(f"{failure}\n{UNKNOWN}")
        try:
            if self.goes_back:
                self.progress("Going back")
                if self.is_stopped and self.preparation.undoing_needs_a_stop():
                    self._stop_for_roles()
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
        if self.previous and self.previous.is_earlier:  # today's checks would refuse it on any host
            failure = StackError(f"{failure}\nThe generation before it is not proven: {EARLIER_RELEASE}.")
        elif isinstance(failure, NotProven) and self.previous and now.stamp != "missing":
            with suppress(StackError):
                plan = self.previous.plan.reached_as(self.plan)
                again = self._report(self.previous.model_copy(update={"plan": plan}))
            if again and not again.ok and now.gateway != "active":
                site.call(running.withdraw, site.policy, site.account)
                now = replace(now, stamp="missing")
        has_gateway = self.is_live or bool(self.plan.stack.gateway)
        return after_failure(
            failure, obstacles, now, again, has_gateway=has_gateway, was_stopped=self.is_stopped
        )


def update(
    site: StackHost, wanted: DesiredState, progress: Callable[[str], None]
) -> tuple[Generation, Report]:
    on_wait = partial(progress, "Waiting for another update of this stack")
    with site.holding(on_wait, transaction.hold, site.policy), ExitStack() as held:
        attempt = _Update(site, wanted, progress, held)
        attempt.contract.require_if_there()
        try:
            return attempt.run()
        except StackError as failure:
            raise attempt.go_back(failure) from None
