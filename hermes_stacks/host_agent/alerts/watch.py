"""Looks at a host's stacks every minute, and tells of what changes. Each stack's unit runs this as root.

One of those units watches for all, and the others wait to take its place. A process for each stack would
cost more than the looks do.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import signal
import sys
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.alerts import deciding, record, sending
from hermes_stacks.host_agent.alerts.deciding import Alert
from hermes_stacks.host_agent.alerts.settings import SCRIPT, Settings, urls_of
from hermes_stacks.host_agent.broker.records import BUDGET
from hermes_stacks.host_agent.move import marks
from hermes_stacks.host_agent.observe import status
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.observe.health import Expected, Judgement, Problem, unseen
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files, locks
from hermes_stacks.host_agent.system.crashes import cause_of
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.host_agent.update import claims, generations

# A stack gets a look in every second round, and a deep one in every fourth. In doubt, it gets one in each.
_ROUND_SECONDS = 30
_LOOK_SECONDS, _LONGEST_ROUND_SECONDS = 40, 150
_BOOT_SECONDS = 120  # in which the gateways start
_LONGEST_UPDATE_SECONDS = 30 * 60  # one that hangs must not silence the alerts for good
_MOST_UNSENT = 20
_KEY_TRUSTED_SECONDS = 3600
_OF_THE_ALERTS = ("alerts_unsent", "alerts_late")  # the heartbeat's silence tells of these


@dataclass
class _Watched:
    stack: Claimed
    settings: Settings
    urls: dict[str, str]
    record: record.Record

    @property
    def name(self) -> str:
        return os.path.basename(self.stack.policy)

    def is_due(self, number: int, every: int) -> bool:
        """Spreads the stacks over the rounds. On a busy host, 50 sandboxes that start at once time out."""
        return (number + zlib.crc32(os.fsencode(self.name))) % every == 0

    def is_busy(self, now: float) -> bool:
        """Tells whether an update, a restart or the like is under way, all of which hold one lock."""
        with locks.locked(Path(self.stack.policy, locks.UPDATE), wait=False) as is_free:
            self.record.busy_since = 0 if is_free else self.record.busy_since or now
        return not is_free and now - self.record.busy_since < _LONGEST_UPDATE_SECONDS

    def look(self, *, is_deep: bool) -> status.Look:
        is_deep = is_deep or deciding.needs_a_deep_look(self.record)
        was_accepted = 0 <= time.time() - self.record.key_accepted_at < _KEY_TRUSTED_SECONDS
        return status.Look(self.stack, is_deep, was_accepted)

    def _as_text(self, problems: list[Problem]) -> list[Problem]:
        secrets = set(self.urls.values())
        if problems:
            try:
                secrets |= known_secrets(self.stack.policy, self.stack.home)
            except Exception:  # without them, nothing that the agent wrote may be passed on
                return [unseen(self.name, "its records are damaged")]
        mask = Mask(secrets)
        return [
            each._replace(cause=sending.as_text(mask(each.cause))[:400], fix=mask(each.fix))
            for each in problems
            if each.topic not in _OF_THE_ALERTS
        ]

    def judge(self, look: status.Look, found: dict[str, Any], now: float) -> None:
        """Puts the alerts that are due into the outbox."""
        problems, sees_all, alerts = [unseen(self.name, found.get("error", ""))], False, list[Alert]()
        try:
            if "error" not in found:
                caps = files.read_json(Path(self.stack.policy, BUDGET)) or {}
                judged = Judgement(self.name, found, Expected(**self.settings.expected), caps)
                problems, sees_all = list(judged.problems()), judged.state in ("running", "ready")
                alerts = deciding.budget_warnings(self.record, self.name, judged.budget, now)
                if judged.model and not (judged.model == "accepted" and look.was_accepted):
                    self.record.key_accepted_at = now if judged.model == "accepted" else 0
        except Exception as error:  # one stack's files must not end the watch of the others
            problems, sees_all = [unseen(self.name, cause_of(error))], False
        alerts += deciding.after_look(self.record, self.name, self._as_text(problems), now, sees_all=sees_all)
        for receiver in self.settings.receivers if alerts else ():
            waiting = [
                *self.record.outbox.get(receiver, []),
                *(list(sending.signed(each, now)) for each in alerts),
            ]
            self.record.outbox[receiver] = waiting[-_MOST_UNSENT:]


def _watched(folder: Path, script: str) -> list[_Watched]:
    """Lists the stacks that have this very script. Those of another version have a watcher of their own."""
    found = []
    for policy in (str(path.parent) for path in sorted(folder.glob(f"*/{SCRIPT}"))):
        # One that cannot be read is not looked at, which `status` reports and its heartbeat shows.
        with suppress(OSError, Refused, ValueError, LookupError, TypeError):
            is_ours = files.read_text(Path(policy, SCRIPT)) == script and generations.current(policy)
            if is_ours and not marks.is_awaited(policy):
                claim = claims.record_at(policy)
                stack = Claimed(policy, claim["paths"]["home"], claim["account"], claim)
                found.append(_Watched(stack, Settings.of(policy), urls_of(policy), record.load(policy)))
    return found


def _deliver(stacks: list[_Watched]) -> None:
    for each in stacks:
        kept = each.record.outbox.items()
        each.record.outbox = {name: alerts for name, alerts in kept if name in each.settings.receivers}
        each.record.failures = {}
    if not (due := [(each, name) for each in stacks for name in each.record.outbox]):
        return
    batches = [(each.urls.get(name, ""), each.record.outbox[name]) for each, name in due]
    for (each, name), (taken, failure) in zip(due, sending.send(due[0][0].settings.apprise, batches)):
        if failure:
            each.record.outbox[name], each.record.failures[name] = each.record.outbox[name][taken:], failure
        else:
            del each.record.outbox[name]


def _beat(stacks: list[_Watched]) -> None:
    urls = {}
    for each in stacks:
        if each.settings.heartbeat and deciding.is_well(each.record) and not each.record.outbox:
            urls[each.name] = each.urls.get(each.settings.heartbeat, "")
    failures = sending.beat(urls)
    for each in (each for each in stacks if each.name in failures or not each.settings.heartbeat):
        record.note_beat(each.record, failures.get(each.name, ""))


def run_round(folder: Path, script: str, number: int) -> None:
    watched = _watched(folder, script)
    stacks = [each for each in watched if each.is_due(number, 2) or deciding.is_in_doubt(each.record)]
    is_booting = time.monotonic() < _BOOT_SECONDS
    idle = [each for each in stacks if not (is_booting or each.is_busy(time.time()))]
    looks = {each.name: each.look(is_deep=each.is_due(number, 4)) for each in idle}
    try:
        answers = status.look_at(looks, _LOOK_SECONDS) if looks else {}
    except Exception as error:  # such as a systemd that does not answer
        answers = {name: {"error": cause_of(error)} for name in looks}
    for each in stacks:
        if each.name in answers and not each.is_busy(now := time.time()):
            each.judge(looks[each.name], answers[each.name], now)
        else:
            deciding.forget_doubts(each.record)
    _deliver(stacks)
    _beat([each for each in stacks if each.is_due(number, 2)])
    for each in (each for each in stacks if Path(each.stack.policy, SCRIPT).exists()):
        record.save(each.stack.policy, each.record)


def _round_apart(folder: Path, script: str, number: int) -> None:
    """Runs a round in a process of its own, so that it leaves no cache, child or secret to the next."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        signal.alarm(_LONGEST_ROUND_SECONDS)
        run_round(folder, script, number)
    except Exception as error:
        print(f"hermes-stacks: a round of the alerts failed ({cause_of(error)})", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def main() -> None:
    script = Path(sys.argv[0]).absolute()
    text = script.read_text()
    if not sys.argv[1:]:
        record.save(str(script.parent), record.load(str(script.parent)))
        lock = record.RUN_FOLDER / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.lock"
        # flock waits in little memory.
        os.execvp("flock", ["flock", "--no-fork", str(lock), str(script), "--watch"])
    for number in itertools.count():
        due = time.monotonic() + _ROUND_SECONDS
        _round_apart(script.parents[1], text, number)
        time.sleep(max(0, due - time.monotonic()))
