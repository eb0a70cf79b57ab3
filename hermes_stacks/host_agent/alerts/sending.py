"""Sends alerts through Apprise, and fetches heartbeats. A user without rights does both."""

from __future__ import annotations

import json
import os
import pwd
import re
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hermes_stacks.host_agent.alerts.deciding import Alert
from hermes_stacks.host_agent.alerts.settings import FILE, SENDER, Settings, urls_of
from hermes_stacks.host_agent.observe import fleet
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files, users

_SECONDS = 25
# For each URL and its alerts, prints the service's name, and then a line for each alert that it took. What
# Apprise logs is dropped, since it may quote a token.
_THROUGH_APPRISE = """
import json, logging, os, sys
from concurrent.futures import ThreadPoolExecutor
logging.disable()
import apprise

def send(number, receiver, alerts):
    os.write(1, f"{number} {receiver[0].service_name}\\n".encode())
    for kind, title, body in alerts:
        if not receiver.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT):
            break
        os.write(1, f"{number} sent\\n".encode())

with ThreadPoolExecutor(16) as pool:
    for number, (url, alerts) in enumerate(json.load(sys.stdin)):
        receiver = apprise.Apprise(asset=apprise.AppriseAsset(app_id="hermes-stacks"))
        # Of several URLs in one text, one that works would get each alert again until all do.
        if receiver.add(url) and len(receiver) == 1:
            pool.submit(send, number, receiver, alerts)
        else:
            os.write(1, f"{number} unknown\\n".encode())
"""
# Apprise makes mentions and links of these for Slack and Discord, even in plain text.
_LOOKALIKES = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "\uff20"})


def as_text(words: str) -> str:
    """Returns one line in which the agent's words can mention nobody, and hide no link."""
    line = "".join(each if each.isprintable() else "?" for each in words)
    return line.translate(_LOOKALIKES).replace("](", "] (").replace("://", "[:]//")


def signed(alert: Alert, now: float) -> Alert:
    """Adds where and when it arose, since it may be sent much later."""
    moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now))
    return alert._replace(body=f"{alert.body}\n\nSeen on {socket.gethostname()} at {moment}.")


def _sender() -> pwd.struct_passwd:
    if not users.exists(SENDER):
        raise Refused(f"the user {SENDER} is missing")
    return pwd.getpwnam(SENDER)


def _through_apprise(prefix: str, batches: Sequence[tuple[str, Sequence[Any]]]) -> list[list[str]]:
    """Runs Apprise once for all the URLs, which it gets on its input. Returns the lines about each."""
    output = b""
    with suppress(OSError, Refused):
        sender = _sender()
        as_sender: dict[str, Any] = {"user": sender.pw_uid, "group": sender.pw_gid, "extra_groups": []}
        try:
            output = subprocess.run(
                [f"{prefix}/bin/python", "-I", "-c", _THROUGH_APPRISE],
                input=json.dumps(batches).encode(),
                capture_output=True,
                timeout=_SECONDS,
                cwd="/",
                env={"LANG": "C.UTF-8"},
                **(as_sender if sender.pw_uid != os.getuid() else {}),
            ).stdout
        except subprocess.TimeoutExpired as late:
            output = late.stdout or b""
    text = output.decode(errors="replace")
    return [re.findall(rf"(?m)^{number} (.*)", text) for number in range(len(batches))]


def _fault(said: list[str]) -> str:
    if not said:
        return "Apprise does not run on the host"
    return "it is not one URL that Apprise knows" if said == ["unknown"] else ""


def send(prefix: str, batches: Sequence[tuple[str, Sequence[Any]]]) -> list[tuple[int, str]]:
    """Sends each URL its alerts in order. Returns for each how many it took, and why it took no more."""
    outcomes = []
    for (_, alerts), said in zip(batches, _through_apprise(prefix, batches)):
        taken = said.count("sent")
        outcomes.append((taken, "" if taken == len(alerts) else _fault(said) or f"{said[0]} did not take it"))
    return outcomes


def _fetch_all(urls: Mapping[str, str]) -> dict[str, Any]:
    import ssl
    import urllib.error
    import urllib.request
    from concurrent.futures import ThreadPoolExecutor

    # One for all, since loading the authorities takes longer than a request.
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=ssl.create_default_context()))

    def fetch(url: str) -> str:
        try:
            opener.open(
                urllib.request.Request(url, headers={"User-Agent": "hermes-stacks"}), timeout=10
            ).close()
        except urllib.error.HTTPError as error:
            return f"HTTP {error.code}"
        except Exception as error:  # its text may quote the URL
            return type(getattr(error, "reason", error)).__name__
        return ""

    with ThreadPoolExecutor(64) as pool:
        if (uid := _sender().pw_uid) != os.getuid():
            users.become(uid)
        return {"failures": dict(zip(urls, pool.map(fetch, urls.values())))}


def beat(urls: Mapping[str, str]) -> dict[str, str]:
    """Fetches the heartbeats. Returns why each failed, or "", under its key."""
    if not urls:
        return {}
    answer = fleet.side_by_side({"all": lambda: _fetch_all(urls)}, _SECONDS)["all"]
    return dict(answer.get("failures") or dict.fromkeys(urls, answer.get("error")))


def _settings_and_urls(policy: str) -> tuple[Settings, dict[str, str]]:
    if not files.read_text(f"{policy}/{FILE}"):
        raise Refused("it has no alerts. Add `alerts` to the stack file, and run `up`.")
    return Settings.of(policy), urls_of(policy)


def described(policy: str) -> dict[str, dict[str, str]]:
    """Names the `services` of the stack's receivers and the `faults` of its URLs, and sends nothing."""
    settings, urls = _settings_and_urls(policy)
    lines = _through_apprise(settings.apprise, [(urls[name], []) for name in settings.receivers])
    said = dict(zip(settings.receivers, lines))
    faults = {name: _fault(each) for name, each in said.items() if _fault(each)}
    if settings.heartbeat and not re.fullmatch(r"https?://[^\s/@]+(/[!-~]*)?", urls[settings.heartbeat]):
        faults[settings.heartbeat] = "it is no http or https URL without a login"
    return {
        "services": {name: each[0] for name, each in said.items() if name not in faults},
        "faults": faults,
    }


def send_test(policy: str, name: str) -> dict[str, str]:
    """Sends each receiver one alert, and fetches the heartbeat. Returns each failure, or "", by secret."""
    settings, urls = _settings_and_urls(policy)
    alert = signed(
        Alert("info", f"A test of the alerts of {name}", "If you read this, they work."), time.time()
    )
    outcomes = send(settings.apprise, [(urls[each], [alert]) for each in settings.receivers])
    failures = {each: failure for each, (_, failure) in zip(settings.receivers, outcomes)}
    return failures | beat({each: urls[each] for each in filter(None, [settings.heartbeat])})
