"""What a sandbox says of itself. One command asks for all of it, since each takes a while through Hermes."""

import secrets
from dataclasses import dataclass
from typing import Self

from testinfra.host import Host

from hermes_stacks.proof.catalogue import control

_COMMANDS = {
    "variables": "compgen -e",
    "status": "cat /proc/self/status",
    "pid_namespace": "readlink /proc/self/ns/pid",
    "network_namespace": "readlink /proc/self/ns/net",
    "routes": "cat /proc/net/route /proc/net/ipv6_route",
    "python": "command -v python3",
    "wrote_to_tmp": 'touch "/tmp/$1" && rm "/tmp/$1" && echo yes',
}


@dataclass(frozen=True)
class SandboxFacts:
    """Each field is the output of its command, and is empty if that failed."""

    variables: str
    status: str
    pid_namespace: str
    network_namespace: str
    routes: str
    python: str
    wrote_to_tmp: str

    @classmethod
    def of(cls, sandbox: Host) -> Self:
        mark = f".hermes-stacks-{secrets.token_hex(6)}"
        script = "".join(f'echo "$1"; {{ {command}; }} 2>/dev/null; ' for command in _COMMANDS.values())
        said = sandbox.run(f'set -- {mark}; {script}echo "$1"').stdout
        outputs = [part.strip() for part in said.split(mark)[1:-1]]
        control(len(outputs) == len(_COMMANDS), f"no sandbox started: {said[-300:]}")
        return cls(**dict(zip(_COMMANDS, outputs, strict=True)))
