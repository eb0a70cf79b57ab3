"""Hermes's gateway as a hardened unit."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.onhost.seals import PLUGINS, SEALED
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree, lookup

_HARDENING = {
    "NoNewPrivileges": "yes",
    "CapabilityBoundingSet": "",
    "ProtectSystem": "strict",
    "ProtectHome": "tmpfs",
    "PrivateTmp": "yes",
    "ProtectProc": "invisible",
    "RestrictNamespaces": "yes",
    "RestrictSUIDSGID": "yes",
    "RestrictRealtime": "yes",
    "LockPersonality": "yes",
    "ProtectKernelTunables": "yes",
    "ProtectKernelModules": "yes",
    "ProtectKernelLogs": "yes",
    "ProtectHostname": "yes",
}


def hardening(sandbox: Sandbox) -> dict[str, str]:
    left_out = sandbox.unit_cannot_have
    return {} if "*" in left_out else {key: value for key, value in _HARDENING.items() if key not in left_out}


def extras(stack: Stack) -> list[str]:
    return ["messaging"] if stack.gateway else []


def variables(stack: Stack) -> dict[str, str]:
    if not (gateway := stack.gateway):
        return {}
    env = {}
    for name, platform in gateway.platforms.items():
        if platform.public:
            env[f"{name.upper()}_ALLOW_ALL_USERS"] = "true"
        else:
            env[f"{name.upper()}_ALLOWED_USERS"] = ",".join(platform.allowed_users)
    if gateway.api:
        env |= {
            "API_SERVER_ENABLED": "true",
            "API_SERVER_HOST": "127.0.0.1",
            "API_SERVER_PORT": str(gateway.api.port),
        }
    return env


def problems(context: Context) -> Iterator[Problem]:
    stack = context.stack
    if not stack.gateway:
        return
    if not stack.dedicated:
        yield Problem("gateway", "a service needs an account of its own", "add `account: {mode: dedicated}`")
    if not stack.install:
        yield Problem("gateway", "needs a known Hermes to run", "add `install`")
    listed = [name for name, value in stack.gateway if value]
    for name, needs in NEEDS.items():
        if name in listed:
            for secret in needs.secrets:
                yield from context.missing_secret(f"gateway.{name}", secret)
        elif (secret := needs.secrets[0]) in stack.secrets:
            yield Problem(
                f"secrets.{secret}", f"would turn {name} on", f"add `gateway.{name}`, or remove the secret"
            )


def roles(context: Context, sandbox: Sandbox, config: Tree) -> list[Role]:
    if not context.stack.gateway:
        return []
    layout = context.layout
    writable = [layout.home, layout.data, *(mount.source for mount in context.mounts if mount.writable)]
    writable += [layout.workspace] if "host-workspace" in sandbox.guarantees else []
    watchdog = lookup(config, ("gateway", "systemd_watchdog_seconds"))
    variables = {
        "name": context.name,
        "account": layout.account,
        "policy": layout.policy,
        "writable": writable,
        "readable": [mount.source for mount in context.mounts if not mount.writable],
        "hardening": hardening(sandbox),
        "read_only": [f"{layout.home}/{name}" for name in (*SEALED, PLUGINS)],
        "watchdog_seconds": watchdog if isinstance(watchdog, int) and watchdog is not True else 0,
    }
    return [Role("hermes_gateway", variables)]
