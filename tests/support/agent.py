"""A client's own Hermes at work, as opposed to our proof's."""

import json
import shlex
from pathlib import Path

from tests.lab.packages import HERMES_VENV

MODEL = {"provider": "custom", "name": "fake", "base_url": "http://127.0.0.1:9000/v1"}
API_KEY = "0123456789abcdef-api-key-0123456789abcdef"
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


def start_fake_model(host):
    host.run(
        "cat > /usr/local/lib/fake_model.py", stdin=(Path(__file__).parent / "fake_model.py").read_text()
    )
    host.run("systemd-run --unit=fake-model python3 /usr/local/lib/fake_model.py")


def chat(host, port, command):
    """One turn through the gateway's API. The fake model runs `command`, and answers with the result."""
    body = json.dumps({"model": "hermes", "messages": [{"role": "user", "content": f"RUN {command}"}]})
    url = f"127.0.0.1:{port}/v1/chat/completions"
    request = f"curl -sS --fail-with-body -m 120 -H 'Authorization: Bearer {API_KEY}' --json @- {url}"
    return json.loads(host.run(request, stdin=body).stdout)["choices"][0]["message"]["content"]
