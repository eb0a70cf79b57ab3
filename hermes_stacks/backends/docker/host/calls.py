"""Parses the container engine calls that Hermes 0.19 to 0.23 make, and refuses all others."""

from __future__ import annotations

from typing import NamedTuple

from hermes_stacks.host_agent.sandbox.guard_log import Refused

# For each command: its switches, and then its flags that take a value.
_KNOWN = {
    "--version": ("", ""),
    "version": ("", "--format"),
    "info": ("", "--format"),
    "ps": ("-a -q -aq --no-trunc", "--filter --format"),
    "inspect": ("", "--format -f"),
    "image inspect": ("", "--format -f"),
    "start": ("", ""),
    "stop": ("", "-t"),
    "rm": ("-f -v", ""),
    "exec": ("-i -t", "-u -w -e"),
    "run": (
        "-d -i --init --rm",
        "--name --label -w --user --shm-size -e --tmpfs -v --entrypoint --volumes-from --mount "
        "--cap-add --cap-drop --security-opt --cpus --memory --pids-limit --network --pull",
    ),
}
_END_IN_A_COMMAND = ("run", "exec")


class Call(NamedTuple):
    command: str
    options: list[tuple[str, ...]]
    """Each is a switch, or a flag and its value."""
    operands: list[str]

    def words(self) -> list[str]:
        return [*self.command.split(), *(word for option in self.options for word in option), *self.operands]


def read_call(arguments: list[str]) -> Call:
    length = 2 if arguments[:1] in (["image"], ["container"]) else 1
    command, rest = " ".join(arguments[:length]), arguments[length:]
    if command not in _KNOWN:
        raise Refused(f"the stack does not allow `{command.partition('=')[0]}`")
    switches, flags = map(str.split, _KNOWN[command])
    call = Call(command, [], [])
    while rest:
        word = rest.pop(0)
        flag, joined, value = word.partition("=")
        if not word.startswith("-") or (call.operands and command in _END_IN_A_COMMAND):
            call.operands.append(word)
        elif word in switches:
            call.options.append((word,))
        elif flag in flags and (joined or rest):
            call.options.append((flag, value if joined else rest.pop(0)))
        else:
            raise Refused(f"the stack does not allow `{command} {flag}`")
    return call
