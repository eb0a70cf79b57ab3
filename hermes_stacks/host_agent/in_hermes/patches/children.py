"""Patches by which each Hermes process that Hermes starts is patched too."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import os
import re
import runpy
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch, patches_for

CHILD, SUCCESSOR = "--child", "--successor"  # a new process, and one that replaces its parent
_PACKAGES = ("hermes_cli", "hermes_agent", "agent", "tools", "gateway", "cron", "tui_gateway", "acp_adapter")
_MODULES = ("cli", "run_agent", "mcp_serve", "batch_runner")
_STARTERS = ("systemd-run", "setsid", "nohup", "env", "nice")
_LOADS_HERMES = re.compile(r"\b(hermes_cli|hermes_bootstrap|runpy)\b")


def _code_folder() -> str:
    found = importlib.util.find_spec("hermes_cli")
    return str(Path(found.origin).parents[1]) if found and found.origin else ""


def _with_patches(policy: Policy, words: list[str], role: str) -> list[str]:
    """Returns the command routed through our script if it starts Hermes, and otherwise unchanged."""
    program = os.path.basename(words[0]) if words else ""
    if program in _STARTERS:
        for index in range(1, len(words)):
            if (rest := _with_patches(policy, words[index:], role)) != words[index:]:
                return words[:index] + rest
    if program == "hermes":
        return _with_patches(policy, [sys.executable, "-m", "hermes_cli.main", *words[1:]], role)
    if not re.fullmatch(r"python[\d.]*", program):
        return words
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] not in ("-m", "-c"):
        at += 2 if words[at] in ("-W", "-X") else 1
    first, second = [*words[at:], "", ""][:2]
    if first == "-m":
        is_hermes = second.partition(".")[0] in (*_PACKAGES, *_MODULES)
    elif first == "-c":
        is_hermes = bool(_LOADS_HERMES.search(" ".join(words[at:])))
    else:
        own = tuple(f"{_code_folder()}/{package}/" for package in _PACKAGES)
        is_hermes = os.path.basename(first) == "hermes" or first.startswith(own)
        is_hermes &= not os.path.basename(first).startswith("mcp_")  # these only watch a server's process
    return [*words[:at], policy["script"], role, _code_folder(), *words[at:]] if is_hermes else words


@patch("script", "subprocess:Popen.__init__", required=True)
def _child_processes(policy: Policy, original: Any, process: Any, args: Any, *more: Any, **named: Any) -> Any:
    if isinstance(args, (list, tuple)) and not named.get("shell"):
        words = [os.fsdecode(word) for word in args]
        if (patched := _with_patches(policy, words, CHILD)) != words:
            args, named = patched, named | ({"executable": None} if "executable" in named else {})
    return original(process, args, *more, **named)


@patch("script", "os:execv", "os:execve", required=True)
def _restarts(policy: Policy, original: Any, path: Any, argv: Any, *more: Any) -> Any:
    if not isinstance(path, int) and os.access(path, os.X_OK):  # execvp tries each folder of the PATH
        words = [os.fsdecode(word) for word in (path, *argv[1:])]
        if (patched := _with_patches(policy, words, SUCCESSOR)) != words:
            path, argv = patched[0], patched
    return original(path, argv, *more)


@patch("script", "runpy:run_module", required=True)
def _main_modules(policy: Policy, original: Any, name: str, *more: Any, **named: Any) -> Any:
    """Makes `python -m` import a patched module and run only its `__main__` block.

    Otherwise it would run a second, unpatched copy of the module.
    """
    places = "|".join(place for each in patches_for(policy) for place in each.places_here).split("|")
    if named.get("run_name") != "__main__" or not any(place.startswith(f"{name}:") for place in places):
        return original(name, *more, **named)
    module = importlib.import_module(name)
    sys.argv[0] = path = str(module.__file__)
    tests = (node for node in ast.parse(Path(path).read_bytes()).body if isinstance(node, ast.If))
    main = [line for test in tests if "__main__" in ast.dump(test.test) for line in test.body]
    exec(compile(ast.Module(main, []), path, "exec"), vars(module))
    return vars(module)


@patch("script", "cron.scheduler:_launch_external_cron_worker")
def _jobs_in_the_gateway(policy: Policy, original: Any, *given: Any, **named: Any) -> bool:
    """Makes Hermes run jobs in the gateway's process.

    From 0.22, it wants a job to outlive the gateway, in a scope outside its unit and its wall.
    """
    return False


def put_hermes_on_path(policy: Policy) -> None:
    """Puts a patched `hermes` first on the PATH, for shells, whose commands the patches do not see."""
    folder = Path(policy["home"], "cache/stack-bin")
    text = f'#!/bin/sh\nexec {shlex.join(_with_patches(policy, ["hermes"], CHILD))} "$@"\n'
    with contextlib.suppress(OSError):  # a full disk must not keep Hermes from starting
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not (folder / "hermes").is_file() or (folder / "hermes").read_text() != text:
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as script:
                script.write(text)
            os.chmod(script.name, 0o700)
            os.replace(script.name, folder / "hermes")
    os.environ["PATH"] = os.pathsep.join([str(folder), os.environ.get("PATH", os.defpath)])


def starts_a_gateway(arguments: list[str]) -> bool:
    """Tells whether the arguments start a gateway.

    Hermes 0.23's `chat` starts one in the background, when it finds none.
    """
    words = [word for word in arguments if not word.startswith("-")]
    if "gateway" not in words or "chat" in words[: words.index("gateway")]:
        return words[:1] == ["gateway.run"]
    return [*words, "run"][words.index("gateway") + 1] in ("run", "start", "restart", "install")


def run_as_python(arguments: list[str]) -> None:
    """Does what Python does with `-m MODULE`, `-c CODE` or a script, and their arguments."""
    first, *rest = arguments
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.argv, sys.path[:0] = arguments, [os.path.dirname(first)]
        runpy.run_path(first, run_name="__main__")
