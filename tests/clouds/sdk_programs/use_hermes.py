"""Run a command through Hermes's terminal tool under a task id of its own, and print the result."""

import json
import os
import sys

from tools import terminal_tool

assert os.environ["DAYTONA_API_URL"].startswith("http://127.")
given = json.load(sys.stdin)
task_id = given["task_id"]

terminal_tool.register_task_env_overrides(task_id, {"env_type": "daytona"})
print(terminal_tool.terminal_tool(given["command"], task_id=task_id, force=True), flush=True)
if given["crash"]:
    os._exit(0)
terminal_tool.cleanup_vm(task_id)
