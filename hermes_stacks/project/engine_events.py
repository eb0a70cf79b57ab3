"""Runs one engine operation and reads what happened from its event log."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.project.pulumi_stack import PulumiStack, unanswered
from hermes_stacks.trees import Tree, leaves

_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"  # Pulumi's stand-in for a value that is not known yet
# Bookkeeping, and copies of what another resource already shows.
_UNINTERESTING = (
    "__provider",
    "urn",
    "after",
    "machine",
    "target_machine",
    "peer",
    "stack",
    "sandbox",
    "exposures",
    "login_home",
    "stamped",
    "digests",
    "files",
    "drift",
    "scopes",
    "services",
)
_ENGINE_NOISE = re.compile(r"(update|preview|refresh|destroy) failed$")
_CHANGING = {"create", "update", "replace", "delete"}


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
    before: Tree = field(default_factory=dict)
    after: Tree = field(default_factory=dict)
    """The generation's inputs, if they change."""
    new_secrets: list[str] = field(default_factory=list)
    """The names of those whose value changes."""
    update: Tree = field(default_factory=dict)
    """The `steps` and `interruptions` of the generation's update, once they are known."""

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
        elif diagnostic["severity"] != "debug" and message not in ("", *self.notices):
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
            if name.startswith("Generation "):
                self.before, self.after = old.get("inputs", {}), new.get("inputs", {})
                done = new.get("outputs", {}).get("update")
                self.update = done if isinstance(done, dict) else {}
                paths = (path.partition(".") for path in step.get("detailedDiff") or {})
                self.new_secrets = [name for top, _, name in paths if top == "secrets" and name]


@dataclass
class _Tally:
    """Tracks whether the engine's event log is complete.

    An engine that cannot write its log carries on and exits 0, so only the log itself can show that.
    """

    summary: Tree | None = None
    operations: set[str] = field(default_factory=set)
    is_garbled: bool = False

    def read(self, line: bytes) -> Tree:
        try:
            event: Tree = json.loads(line)
        except ValueError:
            self.is_garbled = True
            return {}
        self.summary = event.get("summaryEvent", self.summary)
        begun, done = (
            event.get(kind, {}).get("metadata") for kind in ("resourcePreEvent", "resOutputsEvent")
        )
        if done:
            self.operations.add(done["op"])
        elif begun and not (begun.get("new") or begun.get("old") or {}).get("custom"):
            self.operations.add(begun["op"])  # a component may have no later event
        return event

    @property
    def is_whole(self) -> bool:
        if self.summary is None or self.is_garbled:
            return False
        counted = {name for name, count in (self.summary.get("resourceChanges") or {}).items() if count}
        return bool(self.operations & _CHANGING or not counted & _CHANGING)


def _flat(state: Tree) -> dict[str, Any]:
    inputs = {key: value for key, value in state.get("inputs", {}).items() if key not in _UNINTERESTING}
    for key in (key for key in ("roles", "target_roles") if isinstance(inputs.get(key), list)):
        inputs[key] = {role["name"]: role["variables"] or "used" for role in inputs[key]}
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


def _lines_until(ending: Future[Any], log: BinaryIO) -> Iterator[bytes]:
    """Yields the log's lines until the engine ends. Only whole ones: a killed engine stops anywhere."""
    rest, ended = b"", False
    while not ended:
        ended = bool(wait([ending], timeout=0.05).done)
        *lines, rest = (rest + log.read()).split(b"\n")
        yield from lines


def operate(
    stack: PulumiStack,
    arguments: list[str],
    progress: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
) -> Operation:
    operation, tally = Operation(), _Tally()
    # A plain file, since the engine opens it read-write, which macOS refuses for a pipe.
    folder = TemporaryDirectory(prefix="hermes-stacks-events-")
    with folder, open(f"{folder.name}/log", "x+b") as log, ThreadPoolExecutor(1) as reader:
        process = stack.start(
            *arguments,
            "--non-interactive",
            f"--event-log={log.name}",
            variables={"PULUMI_DEBUG_COMMANDS": "true", **(variables or {})},  # which --event-log needs
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        ending = reader.submit(process.communicate)
        for line in _lines_until(ending, log):
            folder.cleanup()  # both ends are open by now, and a killed run should leave nothing
            operation.take(tally.read(line), progress)
        stderr = ending.result()[1].strip()
    if process.returncode:
        reasons = operation.errors or [stderr.removeprefix("error: "), *operation.notices]
        message = stack.explain("\n".join(reasons).strip(), arguments[0])
        if process.returncode < 0 or not message:
            message = f"The engine was stopped. Recover with: {stack.recovery(arguments[0])}"
        raise (UsageError if re.match(r"\S*:? ?hermes:\S+: ", message) else StackError)(message)
    if not tally.is_whole:
        raise unanswered(arguments[0])
    return operation
