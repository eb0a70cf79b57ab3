"""A client's own Hermes at work, as opposed to our proof's."""

import json
import shlex
from contextlib import contextmanager
from pathlib import Path

from tests.lab.packages import HERMES_VENV

MODEL = {"provider": "custom", "name": "fake", "base_url": "http://127.0.0.1:9000/v1"}
API_KEY = "0123456789abcdef-api-key-0123456789abcdef"
QUIET = {"security": {"tirith_enabled": False, "allow_lazy_installs": False}}  # or Hermes would download
_FILE_TOOL_THEN_TERMINAL = """
import json, os, sys
os.environ["TIRITH_ENABLED"] = "false"
import gateway.run, run_agent
from tools.file_tools import read_file_tool
from tools.terminal_tool import terminal_tool
read_file_tool("/etc/passwd")
print(terminal_tool(command=sys.argv[1]))
"""


def agent_runs(host, stack, command, venv=HERMES_VENV):
    """In the `default` sandbox, which a file tool creates, and which outlives this."""
    script = shlex.join(
        [f"{stack.policy}/enter", f"{venv}/bin/python", "-c", _FILE_TOOL_THEN_TERMINAL, command]
    )
    return json.loads(host.run(script, user=stack.account).stdout.splitlines()[-1])["output"]


def wait_until(host, condition, seconds=120):
    host.run(f"timeout {seconds} bash", stdin=f"until {condition}; do sleep 0.2; done >/dev/null")


def start_fake(host, what):
    host.run(
        f"cat > /usr/local/lib/fake_{what}.py", stdin=Path(__file__).with_name(f"fake_{what}.py").read_text()
    )
    host.at_boot(f"systemd-run --unit=fake-{what} python3 /usr/local/lib/fake_{what}.py")
    wait_until(host, f'ss -Hltnp | grep -q "pid=$(systemctl show --value -p MainPID fake-{what}),"')


def start_fake_model(host):
    start_fake(host, "model")


def chat(host, port, command):
    """One turn through the gateway's API. The fake model runs `command`, and answers with the result."""
    body = json.dumps({"model": "hermes", "messages": [{"role": "user", "content": f"RUN {command}"}]})
    url = f"127.0.0.1:{port}/v1/chat/completions"
    request = f"curl -sS --fail-with-body -m 120 -H 'Authorization: Bearer {API_KEY}' --json @- {url}"
    return json.loads(host.run(request, stdin=body).stdout)["choices"][0]["message"]["content"]


@contextmanager
def asked_throughout(host, port, pause=4, *, at_first=True, at_the_end=True):
    """Gives a list that afterwards has each turn's beginning, end and success.

    It waits for a turn that succeeds `at_first` and `at_the_end`.
    """
    log, turns = "/run/asker.log", []

    def wait_for_an_answer():
        answered = f"until tail -n +$((n + 1)) {log} | grep -q true; do sleep 0.1; done"
        host.run(f"export n=$(wc -l < {log}); timeout 90 bash -c '{answered}'")

    host.run("cat > /run/asker.py", stdin=(Path(__file__).parent / "asker.py").read_text())
    asker = f"--unit=asker -p StandardOutput=append:{log} python3 /run/asker.py {port} {API_KEY} {pause}"
    host.run(f": > {log}; systemd-run {asker}")
    try:
        if at_first:
            wait_for_an_answer()
        yield turns
        if at_the_end:
            wait_for_an_answer()
    finally:
        turns += map(json.loads, host.run(f"systemctl stop asker; cat {log}").stdout.splitlines())
