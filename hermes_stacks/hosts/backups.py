"""A backup is a plain tar file of manifest.json, memory.tar.gz and, where there is one, workspace.tar.gz."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, cast

from hermes_stacks import assets
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.site import Site

FORMAT = 1
_MANIFEST = "manifest.json"
_ATTEMPTS = 3
_CHANGED_WHILE_READ = 1  # tar's exit code


@dataclass(frozen=True)
class Place:
    site: Site
    python: str
    folder: str
    scratch: str

    def script(self, *arguments: str) -> list[str]:
        source = assets.script("archive")
        return self.site.as_account([self.python, "-I", "-S", "-c", source, *arguments])


def _download(site: Site, command: Sequence[str], file: IO[bytes]) -> bool:
    """Returns whether the files stood still while they were read."""
    for _ in range(_ATTEMPTS):
        file.seek(0)
        file.truncate()
        process = connection.spawn(site.host, command)
        process.stdin.close()
        with ThreadPoolExecutor(1) as reader, process.stdout:  # closed first, which ends tar after Ctrl-C
            complaint = reader.submit(process.stderr.read)
            shutil.copyfileobj(process.stdout, file)
        reason = complaint.result().decode(errors="replace").strip()
        status = connection.completed(site.host, connection.Finished(process.wait(), "", reason)).status
        if status == 0:
            return True
        if status != _CHANGED_WHILE_READ or not reason.rpartition("\n")[2].startswith("tar: "):
            raise StackError(f"The backup failed on {site.host}: {reason or 'it gave no reason'}")
    return False


def _add(archive: tarfile.TarFile, name: str, file: IO[bytes]) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = file.seek(0, os.SEEK_END), 0o600
    file.seek(0)
    archive.addfile(entry, file)


def _digest(file: IO[bytes]) -> str:
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()


def back_up(stack: str, places: Mapping[str, Place], path: Path) -> list[str]:
    """Returns the parts whose files kept changing."""
    if path.exists():
        raise UsageError(f"{path} exists, and was left alone. Name a new file.")
    restless, digests = [], {}
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}-") as draft:
        with tarfile.open(fileobj=draft, mode="w") as archive:
            for part, place in places.items():
                # As root: the account cannot read what its containers' other users made.
                whole_folder = place.site.as_admin(["tar", "-czf", "-", "-C", place.folder, "."])
                command = (
                    place.script("pack-memory", place.folder, place.scratch)
                    if part == "memory"
                    else whole_folder
                )
                with tempfile.TemporaryFile(dir=path.parent) as file:
                    restless += [] if _download(place.site, command, file) else [part]
                    digests[part] = _digest(file)
                    _add(archive, f"{part}.tar.gz", file)
            manifest = {
                "format": FORMAT,
                "stack": stack,
                "made_at": datetime.now(UTC).isoformat(),
                "sha256": digests,
            }
            _add(archive, _MANIFEST, io.BytesIO(json.dumps(manifest, indent=2).encode()))
        draft.flush()
        os.fsync(draft.fileno())
        os.rename(draft.name, path)
        Path(draft.name).touch()  # for the context to delete
    return restless


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    if not (file := archive.extractfile(name)):
        raise KeyError(name)
    return file


def parts_of(path: Path, stack: str) -> list[str]:
    """Reads the whole file, so that a damaged backup is refused before anything changes."""
    try:
        with tarfile.open(path) as archive:
            manifest = json.load(_member(archive, _MANIFEST))
            if manifest["format"] != FORMAT:
                raise UsageError(f"{path} has format {manifest['format']}. Upgrade hermes-stacks to read it.")
            if (made_of := manifest["stack"]) != stack:
                raise UsageError(f"{path} is a backup of {made_of}. If that is meant, add --from {made_of}.")
            if all(
                _digest(_member(archive, f"{part}.tar.gz")) == digest
                for part, digest in manifest["sha256"].items()
            ):
                return list(manifest["sha256"])
    except (tarfile.TarError, KeyError, ValueError, TypeError, EOFError):
        pass
    raise UsageError(f"{path} is damaged, or is no backup of a stack. Nothing was changed.")


def restore(places: Mapping[str, Place], path: Path) -> Iterator[str]:
    """Yields the folders that hold what was in the way."""
    with tarfile.open(path) as archive:
        for part, place in places.items():
            process = connection.spawn(place.site.host, place.script("unpack", place.folder))
            with suppress(OSError):  # a command that ended early explains itself on stderr
                shutil.copyfileobj(_member(archive, f"{part}.tar.gz"), process.stdin)
            result = connection.completed(place.site.host, connection.finish(process))
            if result.status:
                raise StackError(f"The {part} was not restored on {place.site.host}: {result.stderr.strip()}")
            yield from filter(None, [result.stdout.strip()])
