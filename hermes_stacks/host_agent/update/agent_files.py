"""Keeps the stack's persona, skills, credential files and jobs in the home, beside the agent's own.

The originals are policy files, so they change with the generation. The copies are made as the account.
"""

from __future__ import annotations

import base64
import contextlib
import os
import pwd
import re
import time
from collections.abc import Callable
from pathlib import Path

from hermes_stacks.host_agent.protocol import Finding, FindingKind, Refused
from hermes_stacks.host_agent.sandbox.hermes_mounts import CREDENTIAL_FILES
from hermes_stacks.host_agent.system import files, users
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.update import jobs

WANTED, CONTENTS, SECRETS = "agent.json", "agent-files.json", "agent-secrets.json"
SKILLS, SOUL = "skills/hermes-stacks", "stack-persona/SOUL.md"
SCRIPTS = "scripts/hermes-stacks-"
_FOLDERS = (SKILLS, "stack-persona", CREDENTIAL_FILES)


def script_of(job: str, source: str) -> str:
    return f"{SCRIPTS}{job}{Path(source).suffix}"


def _is_ssh_key(content: bytes) -> bool:
    return bool(re.match(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY", content))


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)


class _Copies:
    def __init__(self, policy: str, home: str) -> None:
        self.home = Path(home)
        wanted, contents, secrets = (
            files.read_json(Path(policy, name)) or {} for name in (WANTED, CONTENTS, SECRETS)
        )
        self.jobs = wanted.get("jobs", {})
        # Read-only, so that a skill's script or a careless command does not change them.
        self.files = {
            path: (base64.b64decode(file["base64"]), 0o555 if file["executable"] else 0o444)
            for path, file in contents.items()
        }
        for name, secret in wanted.get("credential_files", {}).items():
            content = f"{secrets.get(secret)}\n".encode()
            # ssh refuses a key that others can read. An image's user may be one of those others.
            self.files[f"{CREDENTIAL_FILES}/{name}"] = content, 0o400 if _is_ssh_key(content) else 0o444
        # Hermes wants these at the top, where only a link tells ours from the agent's.
        self.links = {
            Path(path).name: path for path in self.files if path.startswith((SOUL, CREDENTIAL_FILES))
        }

    def _unwanted(self) -> list[str]:
        found = list(self.home.glob(f"{SCRIPTS}*"))
        for folder in filter(os.path.lexists, (self.home / name for name in _FOLDERS)):
            found += [folder, *([] if folder.is_symlink() else folder.rglob("*"))]
        ours = [self.home / path for path in self.files]
        wanted = {*ours, *(above for path in ours for above in path.parents)}
        strange = (path for path in found if path.is_symlink() or path not in wanted)
        # On the local backend, a skill's Python leaves these.
        return sorted(str(path.relative_to(self.home)) for path in strange if "__pycache__" not in path.parts)

    def _differing(self) -> list[str]:
        def is_right(path: Path, content: bytes, mode: int) -> bool:
            return (
                path.is_file()
                and (path.stat().st_size, path.stat().st_mode & 0o104) == (len(content), mode & 0o104)
                and os.access(path, os.R_OK)
                and path.read_bytes() == content
            )

        return [path for path, wanted in self.files.items() if not is_right(self.home / path, *wanted)]

    def _our_links(self) -> dict[str, str]:
        links = {path.name: os.readlink(path) for path in self.home.iterdir() if path.is_symlink()}
        return {name: to for name, to in links.items() if to in (SOUL, f"{CREDENTIAL_FILES}/{name}")}

    def faults(self) -> list[Finding]:
        links = self._our_links()
        kinds: dict[str, FindingKind] = dict.fromkeys(self._unwanted()[:20], "foreign")
        kinds |= dict.fromkeys(links.keys() - self.links.keys(), "foreign")
        for path in (*self._differing(), *(self.links.keys() - links.keys())):
            kinds[path] = "altered" if os.path.lexists(self.home / path) else "missing"
        found = [Finding(kind, f"{self.home}/{_printable(path)}") for path, kind in kinds.items()]
        return found + jobs.faults(self.home, self.jobs)

    def _write(self, name: str) -> None:
        """Writes one file in place, since a live sandbox has a credential file mounted by itself."""
        path, (content, mode) = self.home / name, self.files[name]
        if path.is_file() and path.stat().st_uid == os.getuid():
            path.chmod(0o600)
        else:
            remove_tree(path)
        (self.home / name.partition("/")[0]).mkdir(0o700, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode)

    def _link(self) -> None:
        """Makes the wanted links at the top of the home, and removes the stack's others.

        A file of the agent's own is moved aside, and comes back when the stack's goes.
        """
        links = self._our_links()
        for path in (self.home / name for name in links.keys() - self.links.keys()):
            path.unlink()
            with contextlib.suppress(FileNotFoundError):
                Path(f"{path}.own").rename(path)
        for name in self.links.keys() - links.keys():
            if os.path.lexists(path := self.home / name):
                later = f"{path}.before-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
                path.rename(later if os.path.lexists(f"{path}.own") else f"{path}.own")
            path.symlink_to(self.links[name])

    def put_in_place(self) -> list[Finding]:
        for path in self._unwanted():
            remove_tree(self.home / path)
        for path in self._differing():
            self._write(path)
        self._link()
        jobs.put_in_place(self.home, self.jobs)
        return []


def _as_account(account: str | None, work: Callable[[], list[Finding]]) -> list[Finding]:
    def caught() -> list[Finding]:
        try:
            return work()
        except (OSError, Refused) as error:
            return [Finding("cannot_be_kept", "the agent's files", [_printable(str(error))])]

    found = users.as_user(pwd.getpwnam(account).pw_uid, caught) if account else caught()
    return [Finding(*each) for each in found]


def faults(policy: str, home: str, account: str | None) -> list[Finding]:
    return _as_account(account, _Copies(policy, home).faults) if os.path.isdir(home) else []


def put_in_place(policy: str, home: str, account: str | None) -> None:
    for failure in _as_account(account, _Copies(policy, home).put_in_place):
        raise Refused(f"the agent's files cannot be kept: {failure.values[0]}")
