"""Ansible's part of an update, on the stack's host and on its SSH target, and the way back from it."""

from collections.abc import Callable
from functools import partial

from hermes_stacks.backends.base import Role
from hermes_stacks.host_agent.update import snapshot
from hermes_stacks.hosts import registry_login
from hermes_stacks.hosts.generation import Prepared
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.provisioner import Provisioner, outdated, with_peer
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.desired import DesiredState
from hermes_stacks.plan import changes
from hermes_stacks.plan.role_traits import traits_of


class Preparation:
    def __init__(
        self, site: StackHost, desired: DesiredState, observed: Observation, progress: Callable[[str], None]
    ) -> None:
        self._desired, self._last_begun = desired, observed.roles
        self._with_login = partial(registry_login.lent, site, secrets=desired.secrets)
        self._near = Provisioner(site, desired.machine["python"], progress, desired.sources)
        self.roles = with_peer(desired.plan.roles, desired.target_machine or {})

        self.before = observed.generation.prepared if observed.generation else Prepared()
        self.earlier_roles = self.before.roles or observed.roles
        self.drift = self.before.drift(observed.snapshot)
        # After drift, every role runs again.
        self._known = Prepared(shared=self.before.shared) if self.drift else self.before
        self._previous = desired.rollback_target.prepared if desired.rollback_target else self.before

        self._far: Provisioner | None = None
        if (far_site := desired.target_site(site)) and desired.target_machine:
            self._far = Provisioner(far_site, desired.target_machine["python"], progress)
            self._far_before = self._far.kept()
            self._old_far_roles = self._far_before.roles or self._far.on_host()

    @property
    def needs_a_stop(self) -> bool:
        far_changes = bool(self._far) and changes.differ(self._old_far_roles, self._desired.plan.target_roles)
        return bool(self._last_begun) and (far_changes or changes.needs_a_stop(self._last_begun, self.roles))

    @property
    def has_work(self) -> bool:
        """Whether any role has to run on Hermes's host."""
        return bool(outdated(self.roles, self._last_begun, self._known))

    @property
    def roles_for_both(self) -> list[Role]:
        """The roles with both allowlists, under which the old agent and the new one both work."""
        return changes.with_both_allowlists(self.earlier_roles, self.roles)

    def restarts_something(self, roles: list[Role]) -> bool:
        return any(traits_of(role.name).restarts for role in outdated(roles, self._last_begun, self._known))

    def download(self) -> None:
        with self._with_login(self.roles):
            self._near.download(self.roles, self._known, self._previous)

    def apply(self, roles: list[Role]) -> tuple[Prepared, Prepared]:
        """Applies `roles` to the host and the plan's target roles to the target. Returns both results."""
        with self._with_login(self.roles):
            prepared = self._near.converge(roles, self._known, self._previous)
        if not self._far:
            return prepared, Prepared()
        before = self._far_before
        has_drifted = before.drift(self._far.site.call(snapshot.take, before.owned))
        far_roles = with_peer(self._desired.plan.target_roles, prepared.shared)
        made = self._far.converge(far_roles, Prepared() if has_drifted else before, before)
        return prepared, made if made == before else self._far.keep(made)

    def narrow(self, prepared: Prepared) -> Prepared:
        """Replaces `roles_for_both` with the new agent's own roles, and returns the result."""
        return self._near.converge(self.roles, prepared, prepared)

    def undoing_needs_a_stop(self) -> bool:
        return changes.needs_a_stop(self._near.on_host(), self.earlier_roles)

    def undo(self) -> None:
        def put_back(provisioner: Provisioner, roles: list[Role], before: Prepared) -> None:
            if roles and provisioner.on_host() != roles:
                provisioner.converge(roles, before, before)

        put_back(self._near, self.earlier_roles, self.before)
        if self._far:
            put_back(self._far, self._old_far_roles, self._far_before)
            self._far.keep(self._far_before)
