"""The proof's process: one request on stdin, events as JSON lines on stdout."""

import fcntl
import json
import os
import sys
import tempfile
from collections.abc import Generator
from dataclasses import asdict
from typing import Any

import pytest

from hermes_stacks.errors import StackError, without_passwords
from hermes_stacks.host_agent.system.crashes import cause_of
from hermes_stacks.proof import lanes
from hermes_stacks.proof.fixtures import ONLY_CHECKS
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.results import CRASHED, Result, Status
from hermes_stacks.proof.selection import CheckPlugin, check_of
from hermes_stacks.proof.subject import Subject

_OPTIONS = ["-c", os.devnull, "--noconftest", "--assert=plain", "--capture=no", "--tb=no"]
_OPTIONS += [f"-pno:{name}" for name in ("cacheprovider", "logging", "faulthandler")]


def _verdict(error: BaseException | None) -> tuple[Status, str]:
    if error is None:
        return "passed", ""
    if isinstance(error, pytest.skip.Exception):
        return "not checked", str(error)
    ours = isinstance(error, StackError | pytest.fail.Exception)
    said = without_passwords(str(error))
    return "failed", said if ours else f"{CRASHED} {cause_of(error)}: {said[:300]}"


class _Events:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "w", buffering=1)
        self._turn = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def emit(self, **event: Any) -> None:
        fcntl.lockf(self._turn, fcntl.LOCK_EX)  # both lanes write here, and a long line is several writes
        try:
            self._out.write(json.dumps(event) + "\n")
        finally:
            fcntl.lockf(self._turn, fcntl.LOCK_UN)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[ONLY_CHECKS] = True

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.emit(due=[check.id for check in map(check_of, session.items) if check])

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if check := check_of(item):
            self.emit(checking=check.sentence)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.emit(error=f"The checks could not be loaded: {report.longreprtext}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        check = check_of(item)
        if check and (call.when == "call" or (call.when == "setup" and call.excinfo)):
            status, detail = _verdict(call.excinfo and call.excinfo.value)
            notes = dict(item.user_properties)
            detail = detail or str(notes.get("remark", ""))
            self.emit(result=asdict(Result(check.id, check.sentence, status, detail, check.fix)))
            self.emit(warnings={check.id: [text for kind, text in item.user_properties if kind == "warning"]})
            if "model_endpoint" in notes:
                self.emit(model_endpoint=notes["model_endpoint"])
        return (yield)


def main() -> None:
    request, events = Request(**json.load(sys.stdin)), _Events()
    try:
        subject = Subject.of(request)
    except StackError as error:
        events.emit(error=str(error))
        return
    events.emit(hermes_version=subject.hermes.get("version", ""), exposures=subject.plan.exposures)
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    # Without a path, pytest would also collect the project's own tests.
    status = pytest.main(
        [*_OPTIONS, "--pyargs", "hermes_stacks.proof.checks"], plugins=[CheckPlugin(subject), events, lanes]
    )
    if status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        events.emit(finished=True)
    elif status == pytest.ExitCode.NO_TESTS_COLLECTED:
        events.emit(error=f"No check of this stack matches {' '.join(request.only)}.")
