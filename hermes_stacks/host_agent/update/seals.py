"""Root's files in a home that the account owns. They are immutable, or the account could replace them."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from hermes_stacks.host_agent.protocol import Finding
from hermes_stacks.host_agent.system import files

HOME_MARKER = ".hermes-stacks-owner"
ACTIVE_PROFILE, PROFILES, PLUGINS = "active_profile", "profiles", "plugins"
# Hermes takes another home, more platforms or more secrets from these, so root keeps them empty.
_EMPTY = {ACTIVE_PROFILE: "", "gateway.json": "{}\n", ".op.env": ""}
SEALED = ("config.yaml", ".env", HOME_MARKER, *_EMPTY, PROFILES)
_UNSUPPORTED = ".cannot-seal"
_IMMUTABLE = 0x10
_GET_FLAGS, _SET_FLAGS = (code | struct.calcsize("l") << 16 for code in (0x80006601, 0x40006602))


@contextlib.contextmanager
def _roots(path: Path) -> Iterator[int | None]:
    """Opens root's own file or folder and yields its descriptor.

    Yields None for what the account put here.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        yield None
        return
    try:
        status = os.fstat(descriptor)
        is_plain = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
        yield descriptor if is_plain and status.st_uid == 0 else None
    finally:
        os.close(descriptor)


def _flags(descriptor: int) -> int:
    return int(struct.unpack("i", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8))[:4])[0])


def _set(path: Path, *, immutable: bool) -> bool:
    """Sets or clears the immutable flag. Returns False if the file system or a container's root cannot."""
    with _roots(path) as descriptor:
        try:
            if descriptor is not None:
                flags = _flags(descriptor) & ~_IMMUTABLE | (_IMMUTABLE if immutable else 0)
                fcntl.ioctl(descriptor, _SET_FLAGS, struct.pack("ii", flags, 0))
        except OSError:
            return False
    return True


def _is_sealed(path: Path) -> bool:
    with _roots(path) as descriptor, contextlib.suppress(OSError):
        return descriptor is not None and bool(_flags(descriptor) & _IMMUTABLE)
    return False


def lift(home: str, names: tuple[str, ...] = (*SEALED, PLUGINS)) -> None:
    for name in names:
        _set(Path(home, name), immutable=False)


def seal(policy: str, home: str) -> None:
    results = [_set(Path(home, name), immutable=True) for name in (*SEALED, PLUGINS)]
    mark = Path(policy, _UNSUPPORTED)
    mark.unlink(missing_ok=True) if all(results) else mark.touch(0o600)


def is_supported(policy: str) -> bool:
    return not Path(policy, _UNSUPPORTED).exists()


@contextlib.contextmanager
def lifted(policy: str, home: str, account: str | None) -> Iterator[None]:
    if account:
        lift(home)
    try:
        yield
    finally:
        if account:
            seal(policy, home)


def _is_empty(path: Path) -> bool:
    with _roots(path) as descriptor:
        if descriptor is None:
            return False
        if path.name == PROFILES:
            return stat.S_ISDIR(os.fstat(descriptor).st_mode) and not os.listdir(descriptor)
        return files.read_text(path) == _EMPTY[path.name]


def other_profile(home: str) -> str:
    """Returns the profile that Hermes would run in place of this home, or "".

    In a home that is a profile itself, Hermes does not look for one.
    """
    name = (files.read_text(Path(home, ACTIVE_PROFILE)) or "").strip()
    return "" if name == "default" or Path(home).parent.name == PROFILES else name


def _set_aside(path: Path) -> str:
    aside = path.with_name(f"{path.name}.before-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}")
    path.rename(aside)
    return f"Hermes would have taken settings from {path}, so it is now {aside}."


def clear(home: str, account: str | None) -> list[str]:
    """Moves aside what would lead Hermes past the stack's files, and says so."""
    if not account:
        return [_set_aside(Path(home, ACTIVE_PROFILE))] if other_profile(home) else []
    said = []
    for path in (Path(home, name) for name in (*_EMPTY, PROFILES)):
        if _is_empty(path):
            continue
        if path.name == PROFILES:
            with contextlib.suppress(OSError):
                path.rmdir()
        if os.path.lexists(path):
            said.append(_set_aside(path))
        if path.name == PROFILES:
            path.mkdir(0o755)
        else:
            files.write_together({path: (_EMPTY[path.name], 0o644)})
    return said


def faults(policy: str, home: str, account: str | None) -> list[Finding]:
    found = []
    if account:
        with _roots(Path(home, PLUGINS)) as plugins:
            sealed = [Path(home, name) for name in (*SEALED, *([] if plugins is None else [PLUGINS]))]
        if is_supported(policy):
            found = [Finding("missing", f"the seal on {path}") for path in sealed if not _is_sealed(path)]
        filled = [name for name in (*_EMPTY, PROFILES) if not _is_empty(Path(home, name))]
        found += [Finding("placeholder_filled", f"{home}/{name}") for name in filled]
    if other_profile(home):
        found.append(Finding("other_profile", f"{home}/{ACTIVE_PROFILE}"))
    return found
