"""Runs one engine operation and reads what happened from its event log."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.trees import Tree, leaves

_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"  # Pulumi's stand-in for a value that is not known yet
# Bookkeeping, and copies of what another resource already shows.
_UNINTERESTING = (
    "__provider",
    "urn",
    "after",
    "machine",
    "peer",
    "stack",
    "stamped",
    "digests",
    "drift",
    "scopes",
)
_ENGINE_NOISE = re.compile(r"(update|preview|refresh|destroy) failed$")


@dataclass(frozen=True)
class Change:
    resource: str
    operation: str
    keys: dict[str, list[Any]]
    """The old and the new value of each; None where there is none."""


@dataclass
class Operation:
    changes: list[Change] = field(default_factory=list)
    drift: dict[str, str] = field(default_factory=dict)
    outputs: Tree = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def take(self, event: Tree, progress: Callable[[str], None]) -> None:
        if diagnostic := event.get("diagnosticEvent"):
            self._take_diagnostic(diagnostic, progress)
        elif step := event.get("resOutputsEvent", {}).get("metadata"):
            self._take_step(step)

    def _take_diagnostic(self, diagnostic: Tree, progress: Callable[[str], None]) -> None:
        message = re.sub(r"<\{%.*?%\}>|\x1b\[[\d;]*m", "", diagnostic["message"]).strip()
        message = re.sub(r"^(Preview failed: )?(Exception: |Exception calling application: )", "", message)
        if diagnostic.get("ephemeral"):
            progress(message)
        elif diagnostic["severity"] == "error":
            self.errors += [] if message in self.errors or _ENGINE_NOISE.match(message) else [message]
        elif diagnostic["severity"] != "debug" and message:
            self.notices.append(message)

    def _take_step(self, step: Tree) -> None:
        old, new = (step.get(side) or {} for side in ("old", "new"))
        if step["type"] == "pulumi:pulumi:Stack":
            self.outputs = new.get("outputs") or self.outputs
        elif not (new or old).get("custom") or step["type"].startswith("pulumi:providers:"):
            return
        elif step["op"] not in ("same", "refresh"):
            self.drift |= old.get("inputs", {}).get("drift", {})
            name = f"{step['type'].rpartition(':')[2]} {step['urn'].rpartition('::')[2]}"
            self.changes.append(Change(name, step["op"], _changed_keys(old, new, step.get("diffs") or [])))


def _flat(state: Tree) -> dict[str, Any]:
    inputs = {key: value for key, value in state.get("inputs", {}).items() if key not in _UNINTERESTING}
    if isinstance(inputs.get("roles"), list):
        inputs["roles"] = {role["name"]: role["variables"] or "used" for role in inputs["roles"]}
    secrets = inputs.pop("secrets", {})
    flat = {".".join(path): "(known later)" if value == _UNKNOWN else value for path, value in leaves(inputs)}
    return flat | {f"secrets.{name}": "[secret]" for name in secrets}


def _changed_keys(old: Tree, new: Tree, differing: list[str]) -> dict[str, list[Any]]:
    before, after = _flat(old), _flat(new)
    keys = {
        key: [before.get(key), after.get(key)]
        for key in sorted({*before, *after})
        if before.get(key) != after.get(key)
    }
    if "secrets" in differing and not any(key.startswith("secrets.") for key in keys):
        keys["secrets"] = ["[secret]", "[another secret]"]
    return keys


def operate(
    stack: PulumiStack,
    arguments: list[str],
    progress: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
) -> Operation:
    operation = Operation()
    events, engine_end = os.pipe()
    with open(events) as log, ThreadPoolExecutor(1) as reader:
        try:
            process = stack.start(
                *arguments,
                "--non-interactive",
                f"--event-log=/dev/fd/{engine_end}",
                variables={"PULUMI_DEBUG_COMMANDS": "true", **(variables or {})},  # which --event-log needs
                pass_fds=[engine_end],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        finally:
            os.close(engine_end)
        ending = reader.submit(process.communicate)
        for line in (line for line in log if line.endswith("\n")):  # a killed engine stops anywhere
            operation.take(json.loads(line), progress)
        stderr = ending.result()[1].strip()
    if process.returncode:
        reasons = operation.errors or [stderr.removeprefix("error: "), *operation.notices]
        message = stack.explain("\n".join(reasons).strip(), arguments[0])
        if process.returncode < 0 or not message:
            message = f"The engine was stopped. Recover with: {stack.recovery(arguments[0])}"
        raise (UsageError if re.match(r"\S*:? ?hermes:\S+: ", message) else StackError)(message)
    return operation
