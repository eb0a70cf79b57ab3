"""Lends a registry's login to a role's script on the host, past Ansible and without a file."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from hermes_stacks.backends.base import Role
from hermes_stacks.errors import StackError
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.images import REGISTRY_LOGIN

# What a pipe holds is gone once nobody has it open, and this shell ends with our connection.
_HOLD = """
set -e; IFS= read -r login; rm -f "$0"; mkfifo -m 600 "$0"; trap 'rm -f "$0"' EXIT
exec 3<> "$0"; printf '%s\\n' "$login" >&3; printf '\\nheld\\n'; read -r _ || true
"""
_PIPE_BYTES = 2**16


@contextmanager
def lent(site: StackHost, roles: list[Role], secrets: Mapping[str, str]) -> Iterator[None]:
    """Holds the registry's login in a pipe on the host while the block runs.

    Root can read it once, from the pipe that a role names in `login_pipe`.
    """
    pipe = next(filter(None, (role.variables.get("login_pipe") for role in roles)), None)
    if not (pipe and all(name in secrets for name in REGISTRY_LOGIN)):
        yield
        return
    username, password = (secrets[name] for name in REGISTRY_LOGIN)
    line = json.dumps({"Username": username, "Secret": password}).encode() + b"\n"
    if len(line) > _PIPE_BYTES:
        raise StackError(f"{' and '.join(REGISTRY_LOGIN)} are too long for a login. Set them again.")
    process = connection.spawn(site.host, site.as_admin(["sh", "-c", _HOLD, pipe]))
    try:
        process.stdin.write(line)
        process.stdin.flush()
        if b"held\n" not in iter(process.stdout.readline, b""):
            reason = process.stderr.read().decode(errors="replace").strip()
            raise StackError(f"Cannot pass the registry's login to {site.host}: {reason}")
        yield
    finally:
        connection.finish(process)
