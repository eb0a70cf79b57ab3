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


class Preparation:
    def __init__(
        self, site: StackHost, wanted: DesiredState, seen: Observation, progress: Callable[[str], None]
    ) -> None:
        self._wanted, self._last_begun = wanted, seen.roles
        self._with_login = partial(registry_login.lent, site, secrets=wanted.secrets)
        self._near = Provisioner(site, wanted.machine["python"], progress, wanted.sources)
        self.roles = with_peer(wanted.plan.roles, wanted.target_machine or {})

        self.before = seen.generation.prepared if seen.generation else Prepared()
        self._old_roles = self.before.roles or seen.roles
        self.drift = self.before.drift(seen.snapshot)
        # After drift, every role runs again.
        self._known = Prepared(shared=self.before.shared) if self.drift else self.before
        self._like = wanted.again.prepared if wanted.again else self.before

        self._far: Provisioner | None = None
        if (far_site := wanted.target_site(site)) and wanted.target_machine:
            self._far = Provisioner(far_site, wanted.target_machine["python"], progress)
            self._far_before = self._far.kept()
            self._old_far_roles = self._far_before.roles or self._far.on_host()

    @property
    def needs_a_stop(self) -> bool:
        far_changes = bool(self._far) and changes.differ(self._old_far_roles, self._wanted.plan.target_roles)
        return bool(self._last_begun) and (far_changes or changes.needs_a_stop(self._last_begun, self.roles))

    @property
    def roles_for_both(self) -> list[Role]:
        """Those under which the old agent and the new one both work."""
        return changes.with_both_allowlists(self._old_roles, self.roles)

    def restarts_something(self, roles: list[Role]) -> bool:
        return any(role.name in changes.RESTARTING for role in outdated(roles, self._last_begun, self._known))

    def download(self) -> None:
        with self._with_login(self.roles):
            self._near.download(self.roles, self._known, self._like)

    def apply(self, roles: list[Role]) -> tuple[Prepared, Prepared]:
        """What they made of the host, and of the target."""
        with self._with_login(self.roles):
            prepared = self._near.converge(roles, self._known, self._like)
        if not self._far:
            return prepared, Prepared()
        before = self._far_before
        has_drifted = before.drift(self._far.site.call(snapshot.take, before.owned))
        far_roles = with_peer(self._wanted.plan.target_roles, prepared.shared)
        made = self._far.converge(far_roles, Prepared() if has_drifted else before, before)
        return prepared, made if made == before else self._far.keep(made)

    def narrow(self, prepared: Prepared) -> Prepared:
        """From `roles_for_both` to the new agent's own."""
        return self._near.converge(self.roles, prepared, prepared)

    def undoing_needs_a_stop(self) -> bool:
        return changes.needs_a_stop(self._near.on_host(), self._old_roles)

    def undo(self) -> None:
        def put_back(substrate: Provisioner, roles: list[Role], before: Prepared) -> None:
            if roles and substrate.on_host() != roles:
                substrate.converge(roles, before, before)

        put_back(self._near, self._old_roles, self.before)
        if self._far:
            put_back(self._far, self._old_far_roles, self._far_before)
            self._far.keep(self._far_before)
