"""Reads the persona, the skills and the jobs' scripts from the project."""

import hashlib
import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from hermes_stacks.backends.base import AgentFile
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.skills import Skill
from hermes_stacks.host_agent.update.agent_files import SKILLS, SOUL, script_of
from hermes_stacks.spec.agent import Agent
from hermes_stacks.spec.base import Invalid

# They are kept in Pulumi's state and in each generation's record.
MAX_BYTES = 2 * 2**20
_TEXT = (".md", ".sh", ".bash", ".py")


class _Room:
    """What is left of the size limit on the agent's files.

    Each file and folder takes its share before it is read.
    """

    left = MAX_BYTES

    def take(self, place: str, size: int = 0) -> None:
        self.left -= size + len(place) + 100
        if self.left < 0:
            fix = "give large files to the agent through `mounts`"
            raise Invalid("the agent's files have more than 2 MiB together", fix)


def _file(key: str, source: Path, place: str, room: _Room, *, is_text: bool = True) -> AgentFile:
    room.take(place, (status := source.stat()).st_size)
    if not source.is_file():  # a pipe or a device has no size, and may have no end
        raise Invalid(f"{source} is not a regular file", "name or put a file in its place")
    try:  # bash stumbles over the line ends of Windows, and Hermes over its byte order mark
        content = source.read_text("utf-8-sig").encode() if is_text else source.read_bytes()
    except UnicodeDecodeError:
        raise Invalid(f"{source} is not UTF-8 text", "save it as UTF-8") from None
    return AgentFile.of(key, place, content, executable=bool(status.st_mode & 0o100))


def stays_behind(name: str) -> bool:
    """Returns whether a file is left out of a skill. Dot files are an editor's or git's, or hold secrets."""
    return name.startswith(".") or name == "__pycache__"


def _skill(key: str, folder: Path, room: _Room) -> Iterator[AgentFile]:
    if not (folder / "SKILL.md").is_file():
        raise Invalid(f"{folder} is not a folder with a SKILL.md", "give its path, relative to the project")
    name = Skill.of(_file(key, folder / "SKILL.md", "", _Room()).text).name
    for above, folders, names in os.walk(folder, followlinks=True):
        room.take("")
        folders[:] = sorted(each for each in folders if not stays_behind(each))
        for path in (Path(above, each) for each in sorted(names) if not stays_behind(each)):
            place = f"{SKILLS}/{name}/{path.relative_to(folder)}"
            if "${" in place or not place.isprintable():
                raise Invalid(f"{path!r} has `${{` or an unprintable character in its name", "rename it")
            yield _file(key, path, place, room, is_text=path.suffix in _TEXT)


def _source(key: str, path: Path, room: _Room) -> list[AgentFile]:
    if key.startswith("agent.skills"):
        return list(_skill(key, path, room))
    file = _file(key, path, SOUL if key == "agent.soul" else script_of(key.split(".")[2], path.name), room)
    if not file.text.strip():
        raise Invalid(f"{path} is empty", "write something in it, or remove the key")
    return [file]


def read(agent: Agent, root: Path) -> tuple[list[AgentFile], list[Problem]]:
    files: dict[str, AgentFile] = {}
    problems, room = [], _Room()
    for key, written in agent.sources.items():
        try:
            more = _source(key, root / os.path.expanduser(written), room)
            if twin := next((files[new.path] for new in more if new.path in files), None):
                raise Invalid(f"has the same `name` as {agent.sources[twin.key]}", "keep one of them")
            files |= {file.path: file for file in more}
        except OSError as error:
            reason = f"{error.filename} cannot be read: {error.strerror}"
            problems.append(Problem(key, reason, "give a path on this machine, relative to the project"))
        except Invalid as error:
            problems.append(Problem(key, str(error), error.fix))
        if room.left < 0:
            break
    return list(files.values()), problems


def digests(files: list[AgentFile]) -> dict[str, str]:
    by_key = groupby(files, lambda file: file.key.partition("[")[0])
    contents = {key: [(file.path, file.encoded, file.executable) for file in each] for key, each in by_key}
    return {key: hashlib.sha256(repr(content).encode()).hexdigest()[:16] for key, content in contents.items()}
