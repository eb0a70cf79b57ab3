"""Answers the operator's requests, each a call of one of the host agent's functions."""

from __future__ import annotations

import importlib
import json
import os
import select
import sys

from hermes_stacks.host_agent.protocol import Refused, Request
from hermes_stacks.host_agent.system import machine


def _answer(request: Request) -> None:
    try:
        machine.require(request.machine)
        function = getattr(importlib.import_module(request.module), request.function)
        answer = {"result": function(*request.args, **request.kwargs)}
    except (Refused, OSError) as error:
        answer = {"error": str(error)}
    print("\n" + json.dumps(answer), file=sys.stderr if request.streams else sys.stdout, flush=True)


def _answer_in_child(request: Request) -> int:
    """Answers in a process of its own, so that no call leaves anything to the next. Returns its status."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _answer(request)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def _serve(request: Request) -> None:
    """Answers requests until none comes within the idle time.

    Each is acknowledged before it begins, so that one which was not can safely be sent again.
    """
    os.dup2(1, 2)
    while True:
        print("taken", flush=True)
        importlib.import_module(request.module)
        print(f"\nended {_answer_in_child(request)}", flush=True)
        if not (
            select.select([0], [], [], request.idle_seconds)[0] and (line := sys.stdin.buffer.readline())
        ):
            return
        request = Request.decode(line)


def main() -> None:
    os.chdir("/")
    os.umask(0o022)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    request = Request.decode(sys.stdin.buffer.readline() or sys.exit(1))
    _serve(request) if request.idle_seconds else _answer(request)
