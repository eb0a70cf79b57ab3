from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from hermes_stacks.spec.base import Invalid, Section, one_of
from hermes_stacks.spec.text import SandboxPath, Text
from hermes_stacks.spec.units import Size

CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID")
# An allowlist, because the flags that undo a sandbox are many and growing.
_HARMLESS_FLAGS = ("--add-host", "--dns", "--dns-search", "--gpus", "--hostname", "--shm-size", "--ulimit")
_MANAGED_DAEMON_KEYS = ("hosts", "data-root", "exec-root", "group", "seccomp-profile")


def _capability(value: Any) -> str:
    name = str(value).upper().removeprefix("CAP_")
    if name not in (*CAPABILITIES, "ALL"):
        raise Invalid(f"the sandbox does not have `{value}`", f"use ALL or any of {', '.join(CAPABILITIES)}")
    return name


def _flag(argument: str) -> str:
    name, _, value = argument.partition("=")
    if name not in _HARMLESS_FLAGS or not value:
        raise Invalid(
            f"`{argument}` is not allowed, since it might weaken the sandbox",
            f"use the stack's own keys, or --flag=value with one of {', '.join(_HARMLESS_FLAGS)}",
        )
    return argument


def _daemon_key(key: str) -> str:
    if key in _MANAGED_DAEMON_KEYS:
        raise Invalid(f"`{key}` would open the daemon up or move its data", "remove it")
    return key


class Docker(Section):
    runtime: Annotated[Literal["docker", "podman"], one_of("docker", "podman")] = "docker"
    """The container engine. Podman is always rootless."""
    daemon: (
        Annotated[Literal["rootless", "system", "existing"], one_of("rootless", "system", "existing")] | None
    ) = None
    """`rootless` runs as the stack's account, `system` as root; `existing` uses what is there and needs no
    root. Default: `rootless` for a dedicated account, else `existing`."""
    cap_drop: list[Annotated[str, BeforeValidator(_capability)]] = []
    """Capabilities to drop from CHOWN, DAC_OVERRIDE, FOWNER, SETGID and SETUID, or `[ALL]`."""
    tmpfs: dict[SandboxPath, Size] = {}
    """Sizes of in-memory folders. Defaults: /tmp 512MiB, /var/tmp 256MiB, /run 64MiB."""
    extra_args: list[Annotated[Text, AfterValidator(_flag)]] = []
    """More `docker run` flags, as `--flag=value`: add-host, dns, dns-search, gpus, hostname, shm-size,
    ulimit."""
    daemon_config: dict[Annotated[str, AfterValidator(_daemon_key)], Any] = {}
    """Keys for daemon.json, such as `registry-mirrors`. The administrator's keys are never changed."""

    @property
    def is_roots(self) -> bool:
        """Whether the stack names an engine that is not the account's own."""
        return self.runtime == "docker" and self.daemon in ("system", "existing")
