"""Runs a proof. pytest takes over the process that it runs in, so it gets its own."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from hermes_stacks.migrations.stack_file import stored_stack
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.results import Report, Result

_CHILD = """
from hermes_stacks.start_up import collect_seldom; collect_seldom()
from hermes_stacks.proof.child import main; main()
"""


def prove(request: Request, progress: Callable[[str], None]) -> Report:
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _CHILD],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")},
        text=True,
        # One Ctrl-C lets an update finish, as Pulumi promises. `verify` has nothing to finish.
        process_group=0 if request.candidate else None,
    )
    assert child.stdin
    assert child.stdout
    found: dict[str, Any] = {}
    results: dict[str, Result] = {}
    warnings: dict[str, list[str]] = {}
    last_words = ""
    with child:
        with child.stdin:
            json.dump(asdict(request), child.stdin)
        for line in child.stdout:
            match json.loads(line) if line.startswith('{"') else line:
                case {"checking": sentence}:
                    progress(f"Checking: {sentence}")
                case {"result": dict(result)}:
                    results[result["id"]] = Result(**result)
                case {"warnings": dict(by_check)}:
                    warnings |= by_check
                case dict(event):
                    found |= event
                case _:
                    last_words = line.strip() or last_words
    due = found.pop("due", [])  # in the report's order, which is not the order in which they end
    if not found.pop("finished", False) or results.keys() != set(due):
        found.setdefault("error", f"The proof ended early. {last_words}")
    stack = stored_stack(request.name, request.values)
    return Report(
        request.name,
        stack.backend,
        str(stack.host),
        checks=[results[each] for each in due if each in results],
        warnings=[text for each in due for text in warnings.get(each, ())],
        only=request.only,
        **found,
    )
