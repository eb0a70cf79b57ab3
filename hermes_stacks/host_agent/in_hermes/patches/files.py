"""Patches by which the files of a sandbox reach a chat and the model."""

from __future__ import annotations

import asyncio
import importlib
import json
import os
import re
import shlex
import sys
from typing import Any

from hermes_stacks.host_agent.in_hermes.outbox import Outbox
from hermes_stacks.host_agent.in_hermes.patching import Policy, patch
from hermes_stacks.host_agent.in_hermes.sandbox_files import name_in_sandbox, run_in_sandbox, would_be_billed


def _outbox(policy: Policy) -> Outbox:
    return Outbox(policy, lambda command: run_in_sandbox(policy, command, seconds=60, folder=""))


def _copy_to_send(policy: Policy, name: str) -> str | None:
    return None if would_be_billed(policy) else _outbox(policy).fetch(name)


@patch("sendable", "gateway.platforms.base:validate_media_delivery_path", required=True)
def _attachment(policy: Policy, original: Any, path: str, *more: Any, **named: Any) -> Any:
    name = str(path).strip().strip("`\"'").rstrip("`\"',.;:)}]")
    if _outbox(policy).has(name):
        return name
    # What Hermes made itself, such as speech, is on the host.
    own = None if name_in_sandbox(policy, name) else original(path, *more, **named)
    return own or (_copy_to_send(policy, name) if name.startswith(("/", "~/")) else None)


@patch("sendable", "gateway.platforms.base:BasePlatformAdapter.filter_media_delivery_paths")
def _attachments(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes attach each file once. It may have listed a file by both its names."""
    return list(dict.fromkeys(original(*given, **named)))


@patch("sendable", "gateway.platforms.base:BasePlatformAdapter.extract_local_files")
def _mentioned_files(policy: Policy, original: Any, content: str) -> Any:
    kinds = tuple(sys.modules["gateway.platforms.base"].MEDIA_DELIVERY_EXTS)
    in_workspace = re.compile(rf"(?<![/:\w.`]){re.escape(policy['workdir'])}/[\w./-]*\w")
    names = [name for name in dict.fromkeys(in_workspace.findall(content)) if name.lower().endswith(kinds)]
    copies = {name: _copy_to_send(policy, name) or name for name in names[:10]}
    paths, text = original(in_workspace.sub(lambda found: copies.get(found[0], found[0]), content))
    for name, copy in copies.items():
        text = text.replace(copy, name)
    return paths, text


@patch("reads_on_host", "tools.file_tools:read_file_tool", required=True)
def _document(policy: Policy, original: Any, path: str, *more: Any, **named: Any) -> Any:
    if not importlib.import_module("tools.read_extract").is_extractable_document(path):
        return original(path, *more, **named)
    resolve = sys.modules["tools.file_tools"]._resolve_path_for_task
    copy = _outbox(policy).fetch(str(resolve(path, named.get("task_id", policy["task"]))), anywhere=True)
    return original(copy, *more, **named) if copy else json.dumps({"error": f"File not found: {path}"})


@patch("reads_on_host", "tools.vision_tools:video_analyze_tool", required=True)
def _video(policy: Policy, original: Any, video_url: str, *more: Any, **named: Any) -> Any:
    if not re.match("https?://", video_url):
        video_url = _outbox(policy).fetch(video_url.removeprefix("file://"), anywhere=True) or os.devnull
    return original(video_url, *more, **named)


@patch("isolated", "tools.image_source:_resolve_container_fallback")
async def _picture(policy: Policy, original: Any, path: Any, context: Any, *more: Any, **named: Any) -> Any:
    """Makes Hermes start the sandbox before it reads a picture there, and refuse a special file.

    Hermes 0.19 does not start a sandbox for it, and any version would wait for a FIFO.
    """
    task, name = context.task_id or policy["task"], name_in_sandbox(policy, str(path)) or str(path)
    test = f"[ -f {shlex.quote(name)} ] || [ ! -e {shlex.quote(name)} ] || echo special"
    if "special" in await asyncio.to_thread(run_in_sandbox, policy | {"task": task}, test, folder=""):
        raise sys.modules["tools.image_source"].SourceNotFound(f"'{path}' is not a regular file")
    return await original(type(path)(name), type(context)(task_id=task), *more, **named)


@patch("isolated", "tools.tts_tool:text_to_speech_tool", required=True)
def _speech(
    policy: Policy, original: Any, text: str, output_path: Any = None, *more: Any, **named: Any
) -> Any:
    """Makes Hermes ignore the output path for speech, and use a folder that commands can read.

    It would write to that path on the host.
    """
    return original(text, None, *more, **named)
