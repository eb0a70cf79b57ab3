"""Patches by which Hermes learns of the workspace through the sandbox, and runs nothing of it on the host."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import os
import shlex
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch
from hermes_stacks.host_agent.in_hermes.sandbox_files import (
    LARGEST_MIRRORED,
    Files,
    folder_in_sandbox,
    mirrored,
    read_files,
    run_in_sandbox,
    would_be_billed,
)

_INSTRUCTIONS = "AGENTS.override.md AGENTS.md agents.md CLAUDE.md claude.md .cursorrules"
# From a folder up to its repository's top, if it is in one. Of other files, Hermes needs only the names.
_PROJECT = f"""
top=$here; until [ -e "$top/.git" ] || [ -z "$top" ]; do top=${{top%/*}}; done
folder "$here"; [ -z "$top" ] || entry d "$top/.git"; top=${{top:-$here}}
for each in .cursor/rules/'*'.mdc; do copy "$here"/$each; done
at=$here; while :; do
    for each in .hermes.md HERMES.md {_INSTRUCTIONS}; do copy "$at/$each"; done
    [ "$at" != "$top" ] || break; at=${{at%/*}}
done
"""
_MANIFESTS = """
copy "$top/package.json" "$top/pyproject.toml" "$top/Makefile"
for each in {names}; do name "$top/$each"; done
for each in "$top"/*.* "$top"/*/*.*; do case $each in {code}) name "$each"; break; esac; done
"""
_GIT = "GIT_OPTIONAL_LOCKS=0 git --no-pager -c core.fsmonitor=false"
# What Hermes asks git at the start of a conversation, fetched together.
_GIT_QUESTIONS = (
    ("status", "--porcelain=2", "--branch"),
    ("rev-parse", "--git-dir"),
    ("rev-parse", "--git-common-dir"),
    ("log", "-3", "--pretty=%h %s"),
)
_ANSWER = "=hermes-stacks-answer="
_FRESH_SECONDS = 3
_MOST_MISSES = 3
_MOST_LISTED = 200
# One prompt is built by several functions. By folder: when it was read, and its files.
_just_read: dict[str, tuple[float, Files]] = {}
_git_answers: dict[str, dict[tuple[str, ...], str]] = {}


def _project_files(policy: Policy, folder: str, more: str = "") -> Files:
    files = (
        {} if would_be_billed(policy) else read_files(policy, f"here={shlex.quote(folder)}{_PROJECT}{more}")
    )
    return files | {folder: None}


@patch("isolated", "agent.prompt_builder:build_context_files_prompt", required=True)
def _context_files(policy: Policy, original: Any, cwd: Any = None, *more: Any, **named: Any) -> Any:
    folder = folder_in_sandbox(policy, cwd)
    when, files = _just_read.pop(folder, (0.0, {}))
    if not files or time.monotonic() - when > _FRESH_SECONDS:
        files = _project_files(policy, folder)
    with mirrored(files) as mirror:
        return mirror.in_sandbox_terms(original(str(mirror.path(folder)), *more, **named))


def _ask_git(
    policy: Policy, folder: str, questions: tuple[tuple[str, ...], ...]
) -> dict[tuple[str, ...], str]:
    git = f"{_GIT} -C {shlex.quote(folder)}"
    script = "".join(
        f"echo {_ANSWER}; {git} {shlex.join(words)} 2>/dev/null | head -c {LARGEST_MIRRORED}\n"
        for words in questions
    )
    answers = run_in_sandbox(policy, f"{script}echo {_ANSWER}", seconds=5).split(_ANSWER)[1:-1]
    return dict(zip(questions, map(str.strip, answers)))


@patch(
    "isolated",
    "agent.coding_context:coding_system_prompt_parts|agent.coding_context:coding_system_blocks",
    required=True,
)
def _project_summary(policy: Policy, original: Any, *, cwd: Any = None, **named: Any) -> Any:
    """Makes Hermes build its summary of the project from the sandbox's files.

    It tells the model of git's status and the project's tools, by default only in a terminal.
    """
    coding, folder = sys.modules["agent.coding_context"], folder_in_sandbox(policy, cwd)
    mode, files = coding._coding_mode(named.get("config")), dict.fromkeys([folder])
    if mode == "on" or (
        mode != "off" and (named.get("platform") or "") in coding.INTERACTIVE_CODING_PLATFORMS
    ):
        locks = [name for name, _ in (*coding._PY_LOCKFILES, *coding._JS_LOCKFILES)]
        names = shlex.join([*coding._PROJECT_MARKERS, *locks, "pytest.ini", "scripts/run_tests.sh"])
        code = "|".join(f"*{ending}" for ending in coding._CODE_EXTENSIONS)
        files = _project_files(policy, folder, _MANIFESTS.format(names=names, code=code))
        _just_read[folder] = (time.monotonic(), files)
    top = next((os.path.dirname(name) for name in files if name.endswith("/.git")), "")
    answers = _ask_git(policy, top, _GIT_QUESTIONS) if top else {}
    if not answers.get(_GIT_QUESTIONS[0]):  # the sandbox has no git, and Hermes would say that all is clean
        files = {name: content for name, content in files.items() if not name.endswith("/.git")}
    with mirrored(files) as mirror:
        _git_answers[str(mirror.path(top))] = answers
        try:
            parts = original(cwd=mirror.path(folder), **named)
        finally:
            del _git_answers[str(mirror.path(top))]

    def translated(part: Any) -> Any:
        return mirror.in_sandbox_terms(part) if isinstance(part, str) else type(part)(map(translated, part))

    return translated(parts)


@patch("isolated", "agent.coding_context:bounded_git_probe|agent.coding_context:_git", required=True)
def _git_status(policy: Policy, original: Any, first: Any, *more: Any, **named: Any) -> str:
    """Gives Hermes the answers that git gave in the sandbox.

    A repository's config can name a program, so git never runs on the host.
    """
    folder, *words = first[2:] if isinstance(first, list) else (first, *more)
    return _git_answers.get(str(folder), {}).get(tuple(words), "")


def _folders_named(tracker: Any, top: str, tool: str, arguments: dict[str, Any]) -> list[str]:
    """Lists the folders below `top` that a tool call may have been in, judged by their names alone."""
    collector = copy.copy(tracker)
    collector._add_path_candidate = lambda name, names: names.add(name)
    folders: list[Path] = []
    for name in sorted(collector._extract_directories(tool, arguments)):
        path = Path(os.path.normpath(os.path.join(top, name)))
        folders += [*([] if path.suffix else [path]), *path.parents][:5]
    return [str(each) for each in dict.fromkeys(folders) if Path(top) in each.parents]


@patch("isolated", "agent.subdirectory_hints:SubdirectoryHintTracker.check_tool_call", required=True)
def _folder_hints(policy: Policy, original: Any, tracker: Any, tool: str, arguments: dict[str, Any]) -> Any:
    """Makes Hermes read the instruction files of subfolders through the sandbox.

    A folder is read once, and a name that is no folder is tried a few times, so most calls cost no command.
    """
    if not getattr(tracker, "enabled", True) or would_be_billed(policy):
        return None
    top, misses = (
        folder_in_sandbox(policy, tracker.working_dir),
        vars(tracker).setdefault("misses", Counter()),
    )
    new = [name for name in _folders_named(tracker, top, tool, arguments) if misses[name] < _MOST_MISSES][:20]
    if not new:
        return None
    copying = f'folder "$at"; for each in {_INSTRUCTIONS}; do copy "$at/$each"; done'
    files = read_files(policy, f"for at in {shlex.join(new)}; do {copying}; done")
    misses.update({name: _MOST_MISSES if name in files else 1 for name in new})
    with mirrored(files | {top: None}) as mirror:
        twin = type(tracker)(str(mirror.path(top)))
        twin._loaded_digests = vars(tracker).setdefault("_loaded_digests", set())
        hints = [original(twin, "read_file", {"path": str(mirror.path(name) / "a.b")}) for name in new]
        return mirror.in_sandbox_terms("".join(filter(None, hints))) or None


def _output_for(policy: Policy, reference: Any, folder: str, command: str) -> tuple[str | None, str | None]:
    """Runs a reference's command in the sandbox.

    Returns a warning or the model's block; the other is None.
    """
    script = (
        f"set -o pipefail; cd {shlex.quote(folder)} && {{ {command}; }} 2>&1 | head -c {LARGEST_MIRRORED}"
    )
    output, _, status = run_in_sandbox(policy, f"{script}; echo {_ANSWER}$?", seconds=30).rpartition(_ANSWER)
    if status.strip() not in ("0", "141"):  # which is a pipe that `head` has closed
        return f"{reference.raw}: {output.strip()[:300] or 'it could not be read'}", None
    return None, f"{reference.raw}\n```\n{output.strip() or '(no output)'}\n```"


@patch("isolated", "agent.context_references:_expand_reference", required=True)
async def _references(policy: Policy, original: Any, reference: Any, cwd: Any, **named: Any) -> Any:
    """Makes Hermes expand `@file`, `@folder`, `@diff`, `@staged` and `@git` through the sandbox."""
    folder, kind, target = folder_in_sandbox(policy, cwd), reference.kind, reference.target
    path = os.path.normpath(os.path.join(folder, target))
    is_inside, count = Path(path).is_relative_to(folder), int(target) if target.isdecimal() else 1
    listing = f"cd {shlex.quote(path)} && find . -mindepth 1 -name '.*' -prune -o -print"
    commands = {
        "diff": f"{_GIT} diff --no-ext-diff",
        "staged": f"{_GIT} diff --no-ext-diff --staged",
        "git": f"{_GIT} log -{max(1, min(count, 10))} -p",
        **({"folder": f"{listing} | head -n {_MOST_LISTED} | sort"} if is_inside else {}),
    }
    if kind in commands:
        try:
            return await asyncio.to_thread(_output_for, policy, reference, folder, commands[kind])
        except Exception as error:
            return f"{reference.raw}: {error}", None
    files: Files = {}
    if kind == "file" and is_inside:
        files = await asyncio.to_thread(read_files, policy, f"copy {shlex.quote(path)}")
        reference = dataclasses.replace(reference, target=os.path.relpath(path, folder))
        if len(files.get(path) or b"") >= LARGEST_MIRRORED:
            return (
                None,
                f"{reference.raw} is too large to attach. It is at `{path}`; use your tools to read it.",
            )
    with mirrored(files | {folder: None}) as mirror:  # Hermes refuses what lies outside it
        here = mirror.path(folder)
        parts = await original(reference, here, **named | {"allowed_root": here})
        return tuple(part and mirror.in_sandbox_terms(part) for part in parts)


@patch("isolated", "tools.terminal_tool_backends:_create_environment|tools.terminal_tool:_create_environment")
def _one_sandbox(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes ask the agent's sandbox for its system's name. It would start a second one for that."""
    if named.get("task_id") != "prompt-backend-probe" or policy["billed"]:
        return original(*given, **named)

    def execute(command: str, **_: Any) -> dict[str, Any]:
        output = run_in_sandbox(policy, f"cd {shlex.quote(policy['workdir'])}; {command}")
        return {"output": output, "returncode": 0}

    return SimpleNamespace(execute=execute, cleanup=lambda *_, **__: None)


@patch("isolated", "tools.checkpoint_manager:CheckpointManager.ensure_checkpoint", required=True)
def _no_checkpoints(policy: Policy, original: Any, *given: Any, **named: Any) -> bool:
    """Turns off Hermes's checkpoints, since git makes them on the host."""
    return False


@patch(
    "isolated",
    "tools.file_operations:ShellFileOperations._lsp_local_only|tools.file_operations_lint:LintMixin._lsp_local_only",
    required=True,
)
def _no_host_file_tools(policy: Policy, original: Any, *given: Any) -> bool:
    """Keeps Hermes from taking a sandbox's files for the host's.

    Where it does, it reads them itself and runs language servers.
    """
    return False


@patch("isolated", "agent.skill_preprocessing:run_inline_shell", required=True)
def _no_inline_shell(policy: Policy, original: Any, command: str, *more: Any, **named: Any) -> str:
    """Keeps Hermes from running a skill's inline commands on the host, since the agent writes skills."""
    return f"[not run; use the terminal tool: {command}]"


@patch("isolated", "hermes_cli.worktree_ops:_setup_worktree|cli:_setup_worktree", required=True)
def _no_worktrees(policy: Policy, original: Any, *given: Any, **named: Any) -> None:
    print("hermes-stacks: Hermes makes no worktree in a stack. Ask the agent to run `git worktree add`.")
