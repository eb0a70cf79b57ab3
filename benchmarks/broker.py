"""What the broker adds to a model's answer, and the memory that it takes."""

import json
import re
import shlex
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.timing import report
from tests.lab import start_host
from tests.lab.host import Host
from tests.lab.packages import HERMES_VENV
from tests.support import Project, Stack, lab_values
from tests.support.agent import wait_until
from tests.support.providers import ADDRESS, KEYS, OTHER_SITE, accept_keys, start_fake_providers

_PROVIDER, _MODEL = "openrouter.ai", "anthropic/claude-sonnet-4.6"
_ROUNDS, _CALLS, _MEBIBYTES = 30, 10_000, 1024
_CLIENT_MIB, _FLAT = 80, 1.1
# The fake providers, which first think for as long as a request says.
_SERVER = """
import asyncio, runpy
from aiohttp import web

@web.middleware
async def think(call, handler):
    await call.read()
    await asyncio.sleep(float(call.headers.get("X-Think", 0)))
    return await handler(call)

run, web.run_app = web.run_app, lambda app, **options: (app.middlewares.append(think), run(app, **options))
runpy.run_module("fake_providers", run_name="__main__")
"""
# Prints the value of the expression that it is given. Both hosts are one server, behind one Squid.
_CLIENT = f"""
import json, os, sys, time, httpx
client = httpx.Client(proxy=os.environ["HTTPS_PROXY"], timeout=60)
keys = {{"{_PROVIDER}": os.environ["OPENROUTER_API_KEY"], "{OTHER_SITE}": "open"}}
words = 'Read the "notes" first \\u2014 all of them.\\n'
fields = {{f"field{{n}}": {{"type": "string", "description": words * 4}} for n in range(8)}}
tool = {{"description": words * 10, "parameters": {{"type": "object", "properties": fields}}}}
body = json.dumps({{
    "model": "{_MODEL}", "stream": True, "max_tokens": 4096,
    "tools": [{{"type": "function", "function": tool | {{"name": f"tool{{n}}"}}}} for n in range(25)],
    "messages": [{{"role": "system", "content": words * 1000}}, {{"role": "user", "content": "Hi"}}],
}}).encode()
assert 90_000 < len(body) < 110_000, len(body)

def send(method, host, path, think=0, **more):
    headers = {{"Authorization": "Bearer " + keys[host], "X-Think": str(think)}}
    headers["Content-Type"] = "application/json"
    return client.stream(method, f"https://{{host}}/api/v1/{{path}}", headers=headers, **more)

def first_token(host="{_PROVIDER}", think=0):
    started = time.perf_counter()
    with send("POST", host, "chat/completions", think, content=body) as answer:
        (arrived,) = [time.perf_counter() for line in answer.iter_lines() if "RESULT Hi" in line]
    return arrived - started

def download(mebibytes):
    with send("GET", "{_PROVIDER}", f"download?mebibytes={{mebibytes}}") as answer:
        assert sum(map(len, answer.iter_raw())) == mebibytes * 2**20

print(json.dumps(eval(sys.argv[1])))
"""


def _start_providers(host: Host) -> None:
    start_fake_providers(host)
    accept_keys(host, {_PROVIDER: [KEYS[_PROVIDER]], OTHER_SITE: ["open"]})
    host.run("systemctl stop providers; cat > /usr/local/lib/thinking.py", stdin=_SERVER)
    host.run(f"systemd-run -p UMask=077 {HERMES_VENV}/bin/python /usr/local/lib/thinking.py")
    wait_until(host, f"ss -Hltn src {ADDRESS}:443 | grep -q .")


def _as_hermes(host: Host, stack: Stack, expression: str) -> Any:
    script = f"set -a; . $HERMES_HOME/.env; {HERMES_VENV}/bin/python - {shlex.quote(expression)}"
    entered = shlex.join([f"{stack.policy}/enter", "bash", "-c", script])
    return json.loads(host.run(entered, user=stack.account, stdin=_CLIENT).stdout)


def _process(unit: str) -> str:
    return f"/proc/$(systemctl show --value -p MainPID hermes-stacks.{unit})"


def _mebibytes(host: Host, unit: str, file: str, field: str) -> float:
    text = host.run(f"cat {_process(unit)}/{file}").stdout
    return int(re.findall(rf"(?m)^{field}:\s+(\d+)", text)[0]) / 1024


def _row(work: str, figures: str, ratio: str, target: str, is_met: bool) -> None:
    print(f"| {work} | {figures} | {ratio} | {target} | {'met' if is_met else 'MISSED'} |", flush=True)


def _first_token(host: Host, stack: Stack) -> None:
    # The first round opens the connections.
    turns = f"[[first_token(host, 0.5) for host in keys] for _ in range({_ROUNDS + 1})][1:]"
    ours, theirs = map(median, zip(*_as_hermes(host, stack, turns), strict=True))
    work = f"First token, Squid and the broker / Squid alone ({(ours - theirs) * 1000:.1f} ms more)"
    report(work, ours, theirs, 1.05)


def _client_memory(host: Host, stack: Stack, which: str) -> None:
    units = (f"broker.{stack.name}", f"proxy.{stack.account}")
    broker, squid = (_mebibytes(host, unit, "smaps_rollup", "Pss") for unit in units)
    work, figures = f"A {which} client's broker + Squid", f"{broker:.0f} MiB + {squid:.0f} MiB"
    _row(work, figures, "", f"{_CLIENT_MIB} MiB", broker + squid <= _CLIENT_MIB)


def _growth(host: Host, stack: Stack, work: str, half: str) -> None:
    """Does the work in two halves, since a leak would raise the peak in both."""
    unit, peaks = f"broker.{stack.name}", []
    host.run(f"echo 5 > {_process(unit)}/clear_refs")  # which resets the peak
    before = _mebibytes(host, unit, "status", "VmRSS")
    for _ in range(2):
        _as_hermes(host, stack, half)
        peaks.append(_mebibytes(host, unit, "status", "VmHWM"))
    work, ratio = f"The broker's peak memory in {work} / before", peaks[1] / before
    figures = f"{peaks[1]:.1f} MiB ({peaks[0]:.1f} halfway) / {before:.1f} MiB"
    _row(work, figures, f"{ratio:.2f}", f"{_FLAT:g}", ratio <= _FLAT)


def measure(folder: Path) -> None:
    with start_host(prepared=True) as host:
        _start_providers(host)
        model, project = {"provider": "openrouter", "name": _MODEL}, Project(folder / "broker")
        values = lab_values(host, schema=2, backend="local", model=model, budget={"daily": 1000})
        values["account"] = {"host_ports": [443]}  # or Squid alone could not reach the server
        for which in ("first", "second", "third"):
            stack = project.stack(which, values, {"OPENROUTER_API_KEY": KEYS[_PROVIDER]})
            stack.up()
            _as_hermes(host, stack, "[first_token() for _ in range(50)]")
            if which == "first":
                _first_token(host, stack)
            else:
                _client_memory(host, stack, which)
        _growth(host, stack, "two downloads of 1 GiB", f"download({_MEBIBYTES})")
        _growth(host, stack, f"{_CALLS:,} model calls", f"sum(first_token() for _ in range({_CALLS // 2}))")
        rows = project.json("usage", stack.name, "--since", "yesterday")[stack.name]["usage"]
        assert sum(row["output_tokens"] for row in rows) >= _CALLS * 100, "the calls were not metered"
