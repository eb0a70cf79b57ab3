"""Brings a host to a list of roles, running only those that changed and taking away those that went."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from hermes_stacks.assets import has_tasks, role_digest
from hermes_stacks.backends.base import Role
from hermes_stacks.host_agent.system import locks, machine, users
from hermes_stacks.host_agent.update import claims, seals, snapshot
from hermes_stacks.hosts.answers import answer_of, refusing
from hermes_stacks.hosts.generation import Applied, Prepared, roles_in
from hermes_stacks.hosts.playbook import Played, Progress, Step, run_steps
from hermes_stacks.hosts.role_specs import local_files
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.changes import identity, to_remove
from hermes_stacks.plan.role_traits import traits_of

ADOPT = "HERMES_STACKS_ADOPT"  # set, it lets a new stack file take over its namesake on a host
DEEP = "HERMES_STACKS_DEEP"  # set, it adds Ansible's check mode to a refresh


def with_peer(roles: list[Role], peer: Mapping[str, object]) -> list[Role]:
    with answer_of("the stack's other host"):
        return [
            replace(role, variables=role.variables | {key: peer[key] for key in role.from_peer})
            for role in roles
        ]


def outdated(roles: list[Role], on_host: list[Role], before: Prepared) -> list[Role]:
    """Lists the roles that must run: the new, the changed and the unfinished.

    `on_host` are the roles that were last begun there, and `before` has those that are known to hold.
    """
    done = [each.role for each in before.applied if each.code == role_digest(each.role.name)]
    return [role for role in roles if role not in done or role not in on_host]


@dataclass(frozen=True)
class Provisioner:
    """Applies and removes Ansible roles on one host."""

    site: StackHost
    python: str
    progress: Progress
    sources: Collection[str] = ()
    """The paths that the stack file names. A record on a host cannot have any other uploaded."""

    def _step(self, role: Role, previous: Prepared, tasks: str = "main") -> Step:
        written = {key: path for key in local_files(role.name) if (path := role.variables.get(key))}
        uploads = {
            key: str(Path(path).expanduser().resolve()) if path in self.sources else f"/dev/null/{key}"
            for key, path in written.items()
        }
        return Step(role.name, previous.held_by(role) | role.variables | uploads, tasks)

    def _player(self, roles: list[Role]) -> partial[Played]:
        site, probes = self.site, [list(role.needs_root_unless) for role in roles]
        root = bool(site.account) or (site.host.sudo and site.call(machine.gets_root, probes))
        return partial(run_steps, site, python=self.python, progress=self.progress, root=root)

    def _play(self, steps: list[Step], roles: list[Role]) -> Played:
        """Runs the steps. One that can run beside another gets a second play, which starts with it."""
        play, applied = self._player(roles), [step.role if step.tasks == "main" else "" for step in steps]
        pairs = ((at, other) for at, role in enumerate(applied) for other in traits_of(role).beside)
        if not (pair := next((pair for pair in pairs if pair[1] in applied), None)):
            return play(steps)
        at, other = pair
        with ThreadPoolExecutor(1) as pool:
            second = cache(lambda: pool.submit(play, [steps[at]]))
            first = play(steps[:at] + steps[at + 1 :], on_role=lambda role: role == other and second())
            by_step = [*first.by_step[:at], second().result().owned, *first.by_step[at:]]
        return replace(first, by_step=by_step)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Has the host to itself for a playbook, and first repairs what a killed one left of a user."""

        def on_wait() -> None:
            self.progress("Waiting for another stack's playbook on this host")

        with self.site.holding(on_wait, locks.hold, self.site.policy, "playbook"):
            if self.site.account:
                self.site.call(users.repair_groups)
            yield

    def on_host(self) -> list[Role]:
        return roles_in(self.site.call(claims.applied_roles, self.site.policy), self.site.policy)

    def kept(self) -> Prepared:
        """Reads an SSH target's record of what the roles made of it.

        The target keeps that itself, so that Hermes's host has no say there.
        """
        policy = self.site.policy
        with refusing(f"{policy}/{claims.PREPARED}", "Delete that file, and run `up` again."):
            return Prepared.model_validate(self.site.call(claims.prepared, policy)).checked()

    def keep(self, prepared: Prepared) -> Prepared:
        self.site.call(claims.record_prepared, self.site.policy, prepared.model_dump(mode="json"))
        return prepared

    def _record(self, roles: list[Role]) -> None:
        plain = TypeAdapter(list[Role]).dump_python(roles, mode="json")
        self.site.call(claims.record_roles, self.site.policy, plain)

    def converge(self, roles: list[Role], before: Prepared, previous: Prepared) -> Prepared:
        """Applies the roles that changed, and removes those that went. They keep what `previous` pinned."""
        on_host = self.on_host()
        dropped, stale = to_remove(on_host, roles), outdated(roles, on_host, before)
        if any(role.name == "hermes_firewall" for role in dropped):  # which ends all that the account runs
            stale = roles
        steps = [self._step(role, Prepared(), "remove") for role in reversed(dropped)]
        steps += [self._step(role, previous) for role in stale]
        done, shared = {identity(each.role): each for each in before.applied}, before.shared
        if steps:
            with self._locked():
                self._record(roles + dropped)
                for role in (role for role in (*dropped, *stale) if role.variables.get("protected")):
                    self.site.call(seals.lift, role.variables["home"], (seals.PLUGINS,))
                played = self._play(steps, roles)
            with answer_of(self.site.host):
                reported = zip(stale, played.by_step[len(dropped) :], strict=True)
                applied = [
                    Applied(role=role, code=role_digest(role.name), owned=owned) for role, owned in reported
                ]
                shared = shared | Prepared(applied=applied, shared=played.shared).checked().shared
            done |= {identity(each.role): each for each in applied}
        if dropped or (on_host != roles and not steps):
            self._record(roles)
        prepared = Prepared(applied=[done[identity(role)] for role in roles], shared=shared)
        found = self.site.call(snapshot.take, prepared.owned) if steps else before.snapshot
        return prepared.model_copy(update={"snapshot": found})

    def download(self, roles: list[Role], before: Prepared, previous: Prepared) -> None:
        """Runs the part of the roles that leaves a running agent alone, ahead of a change that does not."""
        on_host = self.on_host()

        def engine_of(role: Role) -> list[object]:
            return [role.name, *map(role.variables.get, ("engine", "rootless", "variables"))]

        steps = []
        for role in outdated(roles, on_host, before):
            lacks_engine = role.name == "hermes_image" and engine_of(role) not in map(engine_of, on_host)
            if traits_of(role.name).downloads and not lacks_engine:
                steps.append(self._step(role, previous))
            elif has_tasks(role.name, "prepare"):
                steps.append(self._step(role, previous, "prepare"))
        if steps:
            with self._locked():
                self._play(steps, roles)

    def would_change(self, prepared: Prepared) -> list[str]:
        """Lists the tasks that would change something, by Ansible's check mode."""
        steps = [self._step(role, prepared) for role in prepared.roles]
        return self._player(prepared.roles)(steps, check=True).changed if steps else []
