"""Lets root act as another user."""

from __future__ import annotations

import json
import os
import pwd
from collections.abc import Callable
from typing import Any

from .machine import Refused

STRANGER = 65534


def exists(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def become(uid: int) -> None:
    """For good, and with the user's groups, since one of them can exempt it from hidepid."""
    try:
        user = pwd.getpwuid(uid)
    except KeyError:  # a subordinate id
        user = pwd.getpwuid(STRANGER)
    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(uid)


def as_user(uid: int, work: Callable[[], Any]) -> Any:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            become(uid)
            os.write(writing, json.dumps(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    if not answer:
        raise Refused(f"a step could not run as user {uid}")
    return json.loads(answer)
