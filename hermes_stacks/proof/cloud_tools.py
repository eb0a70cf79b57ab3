"""A stack's provider, with the credential that is on its host. Nothing else makes a cloud sandbox."""

import re
from types import TracebackType
from typing import TYPE_CHECKING

from hermes_stacks.backends import backend_named
from hermes_stacks.backends.cloud import CloudBackend
from hermes_stacks.errors import StackError
from hermes_stacks.hermes.compare import parse_env
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.subject import Subject
from hermes_stacks.trees import Tree

# Every proof loads this module, and httpx is slow to import.
if TYPE_CHECKING:
    from hermes_stacks.clouds.account import CloudAccount


def backend_of(plan: Plan) -> CloudBackend:
    backend = backend_named(plan.stack.backend)
    assert isinstance(backend, CloudBackend)
    return backend


def _env_file(subject: Subject) -> dict[str, str]:
    return parse_env(subject.observed.files.get(subject.files.env_path, {}).get("text", ""))


def _credential(subject: Subject) -> dict[str, str]:
    found, names = _env_file(subject), subject.plan.sandbox.credentials
    if missing := [name for name in names if not found.get(name)]:
        raise StackError(f"{subject.files.env_path} lacks {' and '.join(missing)}.")
    return {name: found[name] for name in names}


def account_of(subject: Subject) -> "CloudAccount":
    """Returns the stack's account at its provider, with the credential that is on the host.

    The address comes from the stack: a file on the host must not say where this machine connects.
    """
    from hermes_stacks.clouds.account import CloudAccount

    return CloudAccount(subject.plan.stack.backend, subject.plan.sandbox.env | _credential(subject))


def rivals_of(subject: Subject) -> list[str]:
    from hermes_stacks.clouds.precedence import rivals

    return rivals(backend_of(subject.plan), subject.plan, subject.site, subject.python, _env_file(subject))


class CloudTools(HermesTools):
    """Hermes's tools in a throwaway cloud sandbox.

    Hermes only logs a removal that fails, so the provider is asked afterwards whether the sandbox is gone.
    """

    def __init__(self, subject: Subject) -> None:
        self._account, self._secrets = account_of(subject), list(_credential(subject).values())
        if obstacles := [*rivals_of(subject), *filter(None, [self._account.detour])]:
            raise StackError(
                f"No sandbox was made, since it might not be found again: {'; '.join(obstacles)}"
            )
        self._throwaway = self._account.client.begin_throwaway()
        self._sandbox_id: str | None = None
        self._was_used = False
        super().__init__(subject, self._throwaway.task_id)

    def run(self, command: str, *, past_approvals: bool = False) -> Tree:
        self._was_used = True
        try:
            answer = super().run(command, past_approvals=past_approvals)
        except StackError as error:
            raise StackError(self._masked(str(error))) from None
        self._sandbox_id = self.environment()["provider_id"]
        return answer | {
            key: self._masked(str(answer[key])) for key in ("error", "output") if answer.get(key)
        }

    def _masked(self, text: str) -> str:
        """Masks the credential in a text. Hermes quotes the provider, which may quote the credential."""
        return re.sub("|".join(map(re.escape, self._secrets)), "[secret]", text)

    def __exit__(self, *details: type[BaseException] | BaseException | TracebackType | None) -> None:
        from hermes_stacks.clouds.errors import CloudError
        from hermes_stacks.clouds.interface import Removal

        super().__exit__(*details)
        if not self._was_used:
            return
        try:
            if self._account.client.end_throwaway(self._throwaway, self._sandbox_id) != Removal.UNCONFIRMED:
                return
            reason = "The provider does not show it as gone."
        except CloudError as error:
            reason = str(error)
        raise StackError(
            f"The throwaway sandbox {self._sandbox_id or f'of the task {self.task}'} may still run and be "
            f"billed; look for it at the provider. {reason}"
        )
