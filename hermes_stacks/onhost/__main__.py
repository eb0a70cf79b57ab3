"""Makes the sent sources importable as the package `remote`, and answers one request, or many."""

from __future__ import annotations

import importlib
import importlib.machinery
import json
import os
import select
import sys
from types import ModuleType
from typing import Any

_PACKAGES = ("remote", "remote.scripts")


class _SentSources:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "remote":
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]

    def create_module(self, _: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ not in _PACKAGES:
            name = module.__name__.partition(".")[2]
            exec(compile(self.sources[name], f"remote/{name}.py", "exec"), module.__dict__)


def _answer(request: dict[str, Any]) -> None:
    machine = importlib.import_module("remote.machine")
    try:
        machine.require(request["machine"])
        function = getattr(importlib.import_module("remote." + request["module"]), request["function"])
        answer = {"result": function(*request["args"], **request["kwargs"])}
    except (machine.Refused, OSError) as error:
        answer = {"error": str(error)}
    print("\n" + json.dumps(answer), file=sys.stderr if request.get("streams") else sys.stdout, flush=True)


def _answer_apart(request: dict[str, Any]) -> int:
    """In a process of its own, so that no call leaves anything to the next. Returns its exit status."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _answer(request)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def _serve(request: dict[str, Any], sources: dict[str, str]) -> None:
    """Each request is acknowledged before it is begun, so that one which is not can safely be sent again.

    Its `serves` has the seconds to wait for the next.
    """
    os.dup2(1, 2)
    while True:
        sources.update(request["sources"])
        print("taken", flush=True)
        for name in ("machine", request["module"]):
            importlib.import_module(f"remote.{name}")
        print(f"\nended {_answer_apart(request)}", flush=True)
        if not (select.select([0], [], [], request["serves"])[0] and (line := sys.stdin.buffer.readline())):
            return
        request = json.loads(line)


_request = globals()["request"]
sys.meta_path.insert(0, _SentSources(_request["sources"]))
os.chdir("/")
os.umask(0o022)
os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
if _request.get("serves"):
    _serve(_request, _request["sources"])
else:
    _answer(_request)
