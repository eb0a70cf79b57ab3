"""Sends what is the client's own: the workspace, the memory, the agent's own skills and the conversations."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import re
import sqlite3
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.backup.packing import Packer, pack
from hermes_stacks.host_agent.observe import activity
from hermes_stacks.host_agent.observe.fleet import Claimed
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.known_secrets import known_secrets
from hermes_stacks.host_agent.update.agent_files import SKILLS

_STRUCTURED = "\0json:"
# Hermes puts a skill's whole text into the user's message, with their own words after one of these.
_SKILL_IS_LOADED = re.compile(r"\[(IMPORTANT|SYSTEM): The [^\n]*skill")
_IN_A_BUNDLE, _OF_A_BUNDLE = "\nUser instruction: ", "\n\n[Loaded as part of the "
_AFTER_A_SKILL, _A_NOTE = "alongside the skill invocation: ", "\n\n[Runtime note:"
_SUMMARY = re.compile(r"\[CONTEXT (COMPACTION|SUMMARY)")
# Compacting a conversation copies some of its messages, with their times. What a user took back stays out.
_MESSAGES = """
    SELECT min(id), timestamp, role, content, tool_calls FROM messages
    WHERE session_id = ? AND role IN ('user', 'assistant') AND (active IS NOT 0 OR compacted)
    GROUP BY role, timestamp, content, tool_calls ORDER BY 1
"""


class _ClientsFiles(Packer):
    keeps_hard_links = False  # a zip has none

    def __init__(self, bundled: set[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._bundled = bundled

    def _is_the_clients(self, steps: list[str]) -> bool:
        if steps[0] == "memories":
            return not steps[-1].endswith(".lock")
        is_hermes_own = len(steps) <= 3 and (steps[-1] in self._bundled or steps[-1] == "DESCRIPTION.md")
        is_hidden = len(steps) == 2 and steps[1].startswith(".")  # Hermes's lists, and its copies of skills
        return steps[0] == "skills" and "/".join(steps) != SKILLS and not (is_hermes_own or is_hidden)

    def leaves_out(self, steps: list[str]) -> str | None:
        if self.part == "workspace":
            return super().leaves_out(steps)
        return None if self.part == "memory" and self._is_the_clients(steps) else ""


def send_files(policy: str, folders: dict[str, str], account: str | None, scratch: str) -> None:
    """Writes the parts of a backup that has only the client's files."""
    manifest = (
        files.read_text(Path(folders["memory"], "skills/.bundled_manifest")) if "memory" in folders else ""
    )
    bundled = {line.partition(":")[0].strip() for line in (manifest or "").splitlines()}
    packed: Any = gzip.GzipFile(fileobj=sys.stdout.buffer, mode="wb", compresslevel=1)
    with io.BufferedWriter(packed, 2**18) as out:
        pack(out.write, policy, folders, account, scratch, "own", partial(_ClientsFiles, bundled))


def secrets(policy: str, home: str) -> list[str]:
    return sorted(each for each in known_secrets(policy, home) if isinstance(each, str))


def _text_of(content: Any) -> str:
    text = content.decode(errors="replace") if isinstance(content, bytes) else str(content or "")
    if text.startswith(_STRUCTURED):
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            return "\n".join(
                str(part.get("text", "[a picture]")) for part in json.loads(text[len(_STRUCTURED) :])
            )
    return text


def _without_skills(text: str) -> str:
    if not (loaded := _SKILL_IS_LOADED.search(text)):
        return text
    if _OF_A_BUNDLE in text:
        own = text.partition(_OF_A_BUNDLE)[0].partition(_IN_A_BUNDLE)[2]
    else:
        own = text.rpartition(_AFTER_A_SKILL)[2].partition(_A_NOTE)[0] if _AFTER_A_SKILL in text else ""
    return f"{text[: loaded.start()]}[A skill was used.] {own}".strip()


def _tools(calls: Any) -> list[str]:
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
        return [str(call.get("function", call)["name"]) for call in json.loads(calls or "[]")]
    return []


def _number(value: Any) -> float:
    return float(value) if isinstance(value, (int, float)) and 0 <= value < 2**33 else 0.0


def _messages(database: sqlite3.Connection, session: sqlite3.Row) -> Iterator[dict[str, Any]]:
    """Yields what was said. Tools' results and jobs' prompts stay out: they quote skills and scripts."""
    for row in database.execute(_MESSAGES, (session["id"],)):
        text, is_users = _text_of(row["content"]), row["role"] == "user"
        if not _SUMMARY.match(text) and not (is_users and session["source"] == "cron"):
            said = _without_skills(text) if is_users else text
            yield {
                "time": _number(row["timestamp"]),
                "is_users": is_users,
                "text": said,
                "tools": _tools(row["tool_calls"]),
            }


def send_conversations(policy: str, home: str, account: str | None) -> None:
    """Writes a line of JSON for each conversation, the oldest first."""
    Claimed(policy, home, account, {}).become_account()
    if not Path(home).is_dir():
        raise Refused(f"{home} is gone.")
    with activity.database(home) as database:
        if not database:
            return
        database.row_factory = sqlite3.Row
        sessions = database.execute("SELECT * FROM sessions WHERE source != 'subagent' ORDER BY started_at")
        for session in sessions:
            if messages := list(_messages(database, session)):
                title = _without_skills(str(session["title"] or ""))
                print(json.dumps({"title": title, "source": str(session["source"]), "messages": messages}))
        sys.stdout.flush()
