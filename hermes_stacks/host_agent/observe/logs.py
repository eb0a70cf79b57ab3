"""The stacks' logs, from the journal and from Hermes's files, as lines of JSON without their secrets."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import select
import stat
import time
from collections.abc import Iterator
from typing import NamedTuple

from hermes_stacks.host_agent.observe import fleet
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.protocol import GATEWAY, gateway_unit
from hermes_stacks.host_agent.system import processes
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.host_agent.update import services

# errors.log repeats agent.log, apart from what our guards write there.
_FILES = {"agent.log": "hermes", "errors.log": "guard", "mcp-stderr.log": "mcp"}
_ROTATED = (".3", ".2", ".1")
_TIME = re.compile(r"(?:===== \[)?(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:,(\d{3}))?\]? ")
_SESSION = re.compile(r"(?<=[A-Z]) \[[^\]]+\](?= \S+: )")
_OUR_QUESTION = re.compile(r'INFO aiohttp.access: 127.0.0.1 .* "GET /health HTTP/1.0" 200 ')
_MOST_BYTES, _LONGEST_LINE, _MOST_ENTRIES = 8 * 2**20, 8000, 100_000


class Line(NamedTuple):
    time: float
    stack: str
    source: str
    text: str


class _File:
    """One of Hermes's logs, which the account may rotate, empty, or swap for a link."""

    def __init__(self, name: str, stack: Claimed, file: str) -> None:
        self.name, self.stack, self.file = name, stack, file
        self.inode = self.offset = 0
        self.time = 0.0

    def _unread(self, ending: str, *, only_if_begun: bool = False) -> str:
        owner = pwd.getpwnam(self.stack.account).pw_uid if self.stack.account else os.getuid()
        with contextlib.ExitStack() as opened, contextlib.suppress(OSError):
            descriptor = None
            for step in (os.path.realpath(self.stack.home), "logs", self.file + ending):
                descriptor = os.open(step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
            assert descriptor is not None
            found = os.fstat(descriptor)
            is_begun = found.st_ino == self.inode and found.st_size >= self.offset
            if stat.S_ISREG(found.st_mode) and found.st_uid == owner and (is_begun or not only_if_begun):
                wanted = self.offset if is_begun else 0
                start = max(wanted, found.st_size - _MOST_BYTES)
                text = os.pread(descriptor, _MOST_BYTES, start).rpartition(b"\n")[0]
                self.inode, self.offset = found.st_ino, start + len(text) + bool(text)
                self.time = self.time or found.st_mtime
                # Half of a secret would not be masked, so only whole lines are read.
                return (text if start == wanted else text.partition(b"\n")[2]).decode(errors="replace")
        return ""

    def _lines(self, text: str) -> Iterator[Line]:
        source = _FILES[self.file]
        for line in filter(None, text.split("\n")):
            if stamp := _TIME.match(line):
                with contextlib.suppress(ValueError, OverflowError):
                    written = time.mktime(time.strptime(stamp[1], "%Y-%m-%d %H:%M:%S"))
                    self.time = min(written + int(stamp[2] or 0) / 1000, time.time())
            if source != "guard" or " WARNING hermes-stacks: " in line[:60]:
                yield Line(self.time, self.name, source, line[stamp.end() :] if stamp else line)

    def past(self) -> list[Line]:
        return [line for ending in (*_ROTATED, "") for line in self._lines(self._unread(ending))]

    def news(self) -> list[Line]:
        self.time = time.time()
        texts = [self._unread(".1", only_if_begun=True), self._unread("")]
        return [line for text in texts for line in self._lines(text)]


def _journal(stacks: dict[str, Claimed], *options: str) -> list[Line]:
    sources = {}
    for name, stack in stacks.items():
        if stack.account:
            sources[gateway_unit(stack.policy)] = name, GATEWAY  # also after a first `up` that failed
            for service in services.in_force(stack.policy):
                sources |= dict.fromkeys(service.logs, (name, service.name))
    if not sources:
        return []
    command = ["journalctl", "--quiet", "--all", "--output=json", *options, *(f"--unit={u}" for u in sources)]
    found = []
    for entry in map(json.loads, filter(None, processes.run(command).stdout.split("\n"))):
        unit, said = entry.get("UNIT" if entry.get("_PID") == "1" else "_SYSTEMD_UNIT"), entry.get("MESSAGE")
        if unit in sources and said:
            name, source = sources[unit]
            text = bytes(said).decode(errors="replace") if isinstance(said[0], int) else str(said)
            moment = int(entry["__REALTIME_TIMESTAMP"]) / 10**6
            found.append(Line(moment, name, "systemd" if entry["_PID"] == "1" else source, text))
    return found


def _without_noise(lines: list[Line]) -> list[Line]:
    """Drops the gateway's duplicate lines and our own health requests.

    The gateway prints its warnings as it logs them, and it logs each time that `status` asks it.
    """
    logged = {(line.stack, _SESSION.sub("", line.text)) for line in lines if line.source == "hermes"}
    once = (line for line in lines if line.source != "gateway" or (line.stack, line.text) not in logged)
    return [line for line in once if not _OUR_QUESTION.match(line.text)]


def _send(lines: list[Line], stacks: dict[str, Claimed], secrets: dict[str, set[str]]) -> None:
    masks = {}
    for name in {line.stack for line in lines}:  # anew each time, since a key may be replaced meanwhile
        secrets[name] |= known_secrets(stacks[name].policy, stacks[name].home)
        masks[name] = Mask(secrets[name])
    for line in sorted(lines, key=lambda line: line.time):
        print(json.dumps(line._replace(text=masks[line.stack](line.text)[:_LONGEST_LINE])._asdict()))
    print(flush=True)


def send(project: str, policies: dict[str, str], since: float, most: int | None, follow: bool) -> None:
    """Prints the names of the stacks that are up, and then their log lines, as JSON.

    An empty line ends each batch. `most` limits the past lines of each stack.
    """
    stacks, began = fleet.claimed(project, policies), round(time.time(), 6)
    # `destroy` takes the secrets away, and with them what to mask by.
    stacks = {name: stack for name, stack in stacks.items() if stack.claim["active"]}
    print(json.dumps({"stacks": list(stacks)}))
    secrets: dict[str, set[str]] = {name: set() for name in stacks}
    logs = {name: [_File(name, stack, file) for file in _FILES] for name, stack in stacks.items()}
    past = []
    for name, stack in stacks.items():
        count = _MOST_ENTRIES if most is None else most
        lines = [line for line in _journal({name: stack}, f"--lines={count}") if line.time <= began]
        lines += (line for log in logs[name] for line in log.past())
        lines = sorted(
            _without_noise([line for line in lines if line.time >= since]), key=lambda line: line.time
        )
        past += lines[max(0, len(lines) - count) :]
    _send(past, stacks, secrets)
    while follow and stacks and not select.select([0], [], [], 0.5)[0]:  # the operator closes our input
        lines = [line for line in _journal(stacks, f"--since=@{int(began)}") if line.time > began]
        began = max([began, *(line.time for line in lines)])
        if lines := lines + [line for each in logs.values() for log in each for line in log.news()]:
            _send(_without_noise(lines), stacks, secrets)
