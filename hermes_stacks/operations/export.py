"""Hands a client their data as a zip that needs nothing of ours to read."""

import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter

from hermes_stacks.backends.base import AgentFile
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.backup import archive, exporting
from hermes_stacks.host_agent.backup.archive import Damaged, Entry, Reader
from hermes_stacks.host_agent.backup.tar_stream import CHUNK
from hermes_stacks.host_agent.system.masking import Mask
from hermes_stacks.hosts.answers import answer_of, parsed
from hermes_stacks.operations.backup import joined, new_file, places_of, scratch_of
from hermes_stacks.operations.deployed import DeployedStack, HostDeployment
from hermes_stacks.proof.reports import rendered

_SECRET = b"[secret]"
_FOLDERS = {"memories": "memory", "skills": "skills"}
_NOT_ON_WINDOWS = re.compile(r'[\x00-\x1f\\:*?"<>|\ud800-\udfff]|[. ]\Z')
_A_DEVICE = re.compile(r"(?i)\A(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z))")  # on Windows
_MOST_HOLES = 2**30  # a zip has none, and a file can be a terabyte of them
_SHORTEST_COPY = 12  # bytes. A shorter file is the same as one of the agency's by chance.
_SHORTEST_QUOTE = 60  # bytes. A shorter text, such as a line of imports, is within other files by chance.
_MOST_SHOWN = 2**16  # bytes of a memory file on the index
_MOST_NOTES = 1000


class Message(BaseModel, defer_build=True):
    time: datetime
    is_users: bool
    text: str
    tools: list[str]


class Conversation(BaseModel, defer_build=True):
    title: str
    source: str
    messages: Annotated[list[Message], Field(min_length=1)]


@dataclass
class Contents:
    """What an export has, for its index."""

    conversations: list[dict[str, object]] = field(default_factory=list)
    memory: dict[str, str] = field(default_factory=dict)
    skills: list[str] = field(default_factory=list)
    workspace: dict[str, int] = field(default_factory=dict)
    """How many files each entry at its top has."""
    notes: dict[str, str] = field(default_factory=dict)
    """What was left out or changed, by path."""

    def note(self, path: str, text: str) -> None:
        self.notes[path if len(self.notes) < _MOST_NOTES else "and more"] = text


def blanked(
    chunks: Iterable[bytes], blanks: dict[bytes, bytes], found: Callable[[bytes], None]
) -> Iterator[bytes]:
    """Yields the chunks with each text overwritten by its label. The length stays, so a binary file opens."""
    rest, overlap = b"", max(map(len, blanks), default=1) - 1
    for chunk in chunks:
        rest += chunk
        for text, label in blanks.items():
            if text in rest:
                rest = rest.replace(text, label.ljust(len(text), b"*")[: len(text)])
                found(label)
        ready = max(0, len(rest) - overlap)
        yield rest[:ready]
        rest = rest[ready:]
    yield rest


def _content(entry: Entry) -> Iterator[bytes]:
    """Yields a file's bytes, with zeros for its holes."""
    assert entry.content
    at = 0
    for start, length in [*entry.extents, (entry.size, 0)]:
        yield from (bytes(min(CHUNK, start - each)) for each in range(at, start, CHUNK))
        yield from (entry.content.read(min(CHUNK, length - each)) for each in range(0, length, CHUNK))
        at = max(at, start + length)


class Writer:
    """Fills a zip. No secret goes into it, and none of the agency's files."""

    def __init__(
        self, out: zipfile.ZipFile, stack: str, secrets: Iterable[str], agencys: Iterable[AgentFile]
    ) -> None:
        self._out, self._stack, self._mask = out, stack, Mask(secrets)
        self._agencys = {file.content for file in agencys if len(file.content.strip()) >= _SHORTEST_COPY}
        self._sizes = set(map(len, self._agencys))
        texts = [each.decode(errors="replace").strip() for each in self._agencys]
        bodies = (re.sub(r"(?s)\A---\n.*?\n---\n", "", each).strip() for each in texts)
        self._quotes = [*texts, *(each for each in bodies if len(each) >= _SHORTEST_COPY)]
        quotes = (each for each in map(str.encode, self._quotes) if len(each) >= _SHORTEST_QUOTE)
        self._blanks = dict.fromkeys(quotes, b"[left out]")
        self._blanks |= {each.encode(errors="replace"): _SECRET for each in self._mask.spellings}
        self._taken: set[str] = set()
        self._folders: dict[tuple[str, ...], str] = {(): ""}
        self.contents = Contents()

    def _free_name(self, steps: list[str]) -> str:
        """Returns a path that any system can unpack, even one that ignores case."""
        for above in (tuple(steps[:depth]) for depth in range(1, len(steps))):
            if above not in self._folders:
                self._folders[above] = self._take(self._folders[above[:-1]], above[-1])
        return self._take(self._folders[tuple(steps[:-1])], steps[-1])

    def _take(self, folder: str, step: str) -> str:
        path = PurePosixPath(folder, _A_DEVICE.sub("_", _NOT_ON_WINDOWS.sub("_", self._mask(step))))
        others = (str(path.with_name(f"{path.stem} ({number}){path.suffix}")) for number in count(2))
        name = next(each for each in chain([str(path)], others) if each.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name

    def _write(
        self, name: str, chunks: Iterable[bytes], changed: float, size: int = 0, mode: int = 0o644
    ) -> None:
        info = zipfile.ZipInfo(name, time.gmtime(min(max(changed, 315532800), 2**32))[:6])  # from 1980
        info.compress_type = zipfile.ZIP_DEFLATED
        info.external_attr = (0o100000 | mode) << 16
        info.file_size = size
        with self._out.open(info, "w") as member:
            member.writelines(chunks)

    def add_file(self, entry: Entry) -> None:
        is_memory, contents = entry.part == "memory", self.contents
        if entry.info.isdir() or (is_memory and entry.steps[0] not in _FOLDERS):
            return None
        steps = [_FOLDERS[entry.steps[0]], *entry.steps[1:]] if is_memory else ["workspace", *entry.steps]
        name = self._free_name(steps)
        if not entry.content:
            return contents.note(name, self._mask(f"is left out: it is a link to {entry.info.linkname}"))
        if entry.size - entry.info.size > _MOST_HOLES:
            return contents.note(name, "is left out: it is over a gigabyte of empty space")
        chunks: Iterable[bytes] = _content(entry)
        is_shown = steps[0] == "memory" and entry.size <= _MOST_SHOWN
        if entry.size in self._sizes or is_shown:
            chunks = [whole := b"".join(chunks)]
            if whole in self._agencys:
                return contents.note(name, "is left out: it is a copy of a file that came with the agent")
            contents.memory |= {name: self._said(whole.decode(errors="replace"))} if is_shown else {}
        if name != (path := "/".join(steps)):
            is_secret = self._mask(path) != path
            contents.note(name, "had a secret in its name" if is_secret else f"was named {path!r}")

        def note_blank(label: bytes) -> None:
            what = "a secret" if label == _SECRET else "the text of a file that came with the agent"
            contents.note(name, f"had {what}, which is overwritten")

        chunks = blanked(chunks, self._blanks, note_blank)
        self._write(name, chunks, entry.info.mtime, entry.size, 0o755 if entry.info.mode & 0o100 else 0o644)
        if steps[0] == "skills" and steps[-1] == "SKILL.md":
            contents.skills.append(name)
        elif steps[0] == "workspace":
            top = "/".join(name.split("/")[:2]) + "/" * (len(steps) > 2)
            contents.workspace[top] = contents.workspace.get(top, 0) + 1
        return None

    def add_notes(self, notes: dict[str, dict[str, dict[str, str]]]) -> None:
        for part, each in notes.items():
            left_out = {
                path: f"is left out: it is {why}"
                for path, why in each["left_out"].items()
                if part == "workspace"
            }
            for path, text in (left_out | each["warnings"]).items():
                self.contents.note(self._mask(f"{part}/{path}"), self._mask(text))

    def _said(self, text: str) -> str:
        for quote in self._quotes:
            text = text.replace(quote, "[a file that came with the agent]")
        return self._mask(text)

    def _page(self, name: str, template: str, changed: float, **values: object) -> None:
        self._write(name, [rendered(template, stack=self._stack, **values).encode()], changed)

    def add_conversation(self, conversation: Conversation) -> None:
        for message in conversation.messages:
            message.text, message.tools = self._said(message.text), list(map(self._mask, message.tools))
        began, source = conversation.messages[0].time, self._mask(conversation.source)
        opening = next((each.text for each in conversation.messages if each.text.strip()), "A conversation")
        title = " ".join((self._mask.also_cut(self._said(conversation.title)) or opening).split())[:80]
        words = "-".join(re.findall(r"[^\W_]+", title))[:40]
        name = self._free_name(["conversations", f"{began:%Y-%m-%d-%H%M}-{words}.html"])
        about = {"title": title, "source": source, "began": began, "path": name}
        self._page(
            name, "conversation.html.j2", began.timestamp(), about=about, messages=conversation.messages
        )
        self.contents.conversations.append(
            about | {"count": sum(bool(each.text) for each in conversation.messages)}
        )

    def add_index(self) -> None:
        self._page(
            "index.html", "export.html.j2", time.time(), contents=self.contents, made=datetime.now(UTC)
        )


def _clients_parts(deployment: HostDeployment, folders: dict[str, str]) -> Iterator[bytes]:
    site = deployment.site
    return site.download(exporting.send_files, site.policy, folders, site.account, scratch_of(deployment))


def export(deployed: DeployedStack, secrets: Iterable[str], path: Path) -> Contents:
    """Writes the zip to a new file. `secrets` are the stack file's, since `destroy` leaves the host none."""
    places = places_of(deployed, must_be_up=False)
    site, home = deployed.hermes.site, deployed.hermes.claim["paths"]["home"]
    with answer_of(site.host):
        known = TypeAdapter(list[str]).validate_python(site.call(exporting.secrets, site.policy, home))
    agencys = [*deployed.context.files, *deployed.plan.context.files]
    with new_file(path) as file, zipfile.ZipFile(file, "w") as out, answer_of(site.host):
        writer = Writer(out, deployed.name, [*secrets, *known], agencys)
        reader = Reader(joined(deployed.name, places, _clients_parts))
        try:
            for entry in reader:
                writer.add_file(entry)
        except (Damaged, *archive.READ_ERRORS):
            raise StackError("The files did not arrive whole, so no export was made. Run it again.") from None
        writer.add_notes(reader.notes)
        if deployed.context.stack.is_cloud:
            writer.contents.note("workspace", "is left out: it is at the cloud provider")
        for line in site.lines(exporting.send_conversations, site.policy, home, site.account):
            writer.add_conversation(Conversation.model_validate(parsed(line.decode())))
        writer.add_index()
    return writer.contents
