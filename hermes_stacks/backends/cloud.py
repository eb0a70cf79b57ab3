"""What Modal, Daytona and Vercel share: commands run at a provider, and the host holds only a credential."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

from hermes_stacks.backends.base import Backend, Context, Refusal, Sandbox, because
from hermes_stacks.errors import Problem
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree

GIB = 1024
_HERMES_DEFAULT = "/root"
_USE_DOCKER = "remove it, or use the docker backend"


def cloud_reasons(provider: str) -> dict[str, Refusal]:
    elsewhere = f"commands run at {provider}, where the host's allowlist does not reach"
    return (
        because("workspace.path mounts", "the sandbox cannot see the host's files", _USE_DOCKER)
        | because("workspace.writable", "the whole sandbox is writable", _USE_DOCKER)
        | because("network", "Hermes gives its cloud sandboxes an open network", _USE_DOCKER)
        | because("account.egress", elsewhere, _USE_DOCKER)
        | because("limits.processes", "Hermes passes no such limit to the provider", _USE_DOCKER)
        | because(
            "env",
            "Hermes passes no variable to the provider",
            "put it in the image, or use the docker backend",
        )
    )


def is_persistent(stack: Stack) -> bool:
    return stack.persistent is not False


class CloudBackend(Backend):
    provider: ClassVar[str]
    sdk: ClassVar[str]
    """The name of both Hermes's extra and the module that it installs."""
    credentials: ClassVar[tuple[str, ...]]
    steering: ClassVar[dict[str, str]]
    """The other variables that change whom the SDK acts as, or where; each with what to do instead."""
    working_directory_files: ClassVar[tuple[str, ...]] = ()
    """Files that the SDK loads over the environment: of each name, the nearest from Hermes's folder up."""
    workdir: ClassVar[str] = _HERMES_DEFAULT

    @abstractmethod
    def terminal(self, context: Context) -> Tree:
        """Returns the image and the size, as keys of Hermes's `terminal` section."""

    @abstractmethod
    def variables(self, stack: Stack) -> dict[str, str]: ...

    @abstractmethod
    def provider_problems(self, context: Context) -> Iterable[Problem]: ...

    @abstractmethod
    def exposures(self, context: Context) -> Iterable[str]: ...

    def problems(self, context: Context) -> Iterator[Problem]:
        stack = context.stack
        for name in self.credentials:
            yield from context.missing_secret("backend", name)
        for name in sorted(self.steering.keys() & stack.secrets.keys()):
            reason = f"would make Hermes use {self.provider} with other settings than those that `up` checks"
            yield Problem(f"secrets.{name}", reason, f"remove it; {self.steering[name]}")
        if stack.image and not (stack.image.reference or stack.image.push):
            yield Problem(
                "image",
                f"{self.provider} takes images only from a registry",
                "write a reference, or {build: PATH, push: REGISTRY/NAME:TAG}",
            )
        yield from self.provider_problems(context)

    def sandbox(self, context: Context) -> Sandbox:
        terminal: Tree = {"container_persistent": is_persistent(context.stack)}
        # Hermes looks into a stated folder on its own host too, and 0.19 fails each turn if it is closed.
        terminal |= {} if self.workdir == _HERMES_DEFAULT else {"cwd": self.workdir}
        return Sandbox(
            workdir=self.workdir,
            write_roots=[self.workdir, "/tmp"],
            guarantees=frozenset({"isolated"}),
            exposures=[
                f"Commands and their files are at {self.provider}, out of reach of `backup`.",
                "Hermes copies skills, their credential files and its caches to the sandbox.",
                *self.exposures(context),
            ],
            config={"terminal": terminal | self.terminal(context)},
            env=self.variables(context.stack),
            sendable=("/",),
            skips_approvals=True,
            credentials=self.credentials,
            extras=(self.sdk,),
            # Otherwise Hermes would keep the throwaway, stopped or as a snapshot.
            throwaway_variables={"TERMINAL_CONTAINER_PERSISTENT": "false"},
        )


def snapshot_exposures(stack: Stack) -> list[str]:
    if not is_persistent(stack):
        return []
    return ["Hermes starts from its last snapshot when it has one, so a changed `image` does not reach it."]
