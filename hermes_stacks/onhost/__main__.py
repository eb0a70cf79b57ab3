"""Makes the sent sources importable as the package `remote`, and answers the request."""

from __future__ import annotations

import importlib
import importlib.machinery
import json
import os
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


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    sys.meta_path.insert(0, _SentSources(request["sources"]))
    os.chdir("/")
    os.umask(0o022)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    machine = importlib.import_module("remote.machine")
    try:
        machine.require(request["machine"])
        function = getattr(importlib.import_module("remote." + request["module"]), request["function"])
        return {"result": function(*request["args"], **request["kwargs"])}
    except (machine.Refused, OSError) as error:
        return {"error": str(error)}


_request = globals()["request"]
print("\n" + json.dumps(_answer(_request)), file=sys.stderr if _request.get("streams") else sys.stdout)
