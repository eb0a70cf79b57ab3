"""Looks after users, and lets root act as one."""

from __future__ import annotations

import grp
import json
import os
import pwd
from collections.abc import Callable
from typing import Any

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system.crashes import cause_of
from hermes_stacks.host_agent.system.processes import forked, run

STRANGER = 65534
_OF_A_SERVICE = "hermes-stacks."  # how the names of their users begin


def exists(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def repair_groups() -> None:
    """Finishes what a `useradd` or `userdel` of ours left undone when it was killed between two files.

    Ansible would take the user for complete, or give the next user of that name the group `users`.
    """
    known, groups = pwd.getpwall(), {group.gr_name: group.gr_gid for group in grp.getgrall()}
    for user in known:
        is_ours = user.pw_gecos.startswith("hermes-stacks ") or user.pw_name.startswith(_OF_A_SERVICE)
        if is_ours and user.pw_gid not in groups.values():
            run(["groupadd", f"--gid={user.pw_gid}", "--", user.pw_name])
    for name in groups.keys() - {user.pw_name for user in known}:
        if name.startswith(_OF_A_SERVICE):
            run(["groupdel", "--", name])


def become(uid: int) -> None:
    """Switches to the user for good. It takes the user's groups too, since one can exempt it from hidepid."""
    try:
        user = pwd.getpwuid(uid)
    except KeyError:  # a subordinate id
        user = pwd.getpwuid(STRANGER)
    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(uid)


def log_in_as(name: str) -> None:
    """Becomes the named user for the rest of this process, with the environment of a login."""
    if not exists(name):
        raise Refused(f"there is no user {name}.")
    if (user := pwd.getpwnam(name)).pw_uid != os.getuid():
        become(user.pw_uid)
        os.environ.clear()
        os.environ.update(HOME=user.pw_dir, USER=name, LOGNAME=name, PATH="/usr/local/bin:/usr/bin:/bin")
        os.environ["XDG_RUNTIME_DIR"] = f"/run/user/{user.pw_uid}"


def _outcome(uid: int, work: Callable[[], Any]) -> str:
    try:
        become(uid)
        return json.dumps({"result": work()})
    except Exception as error:
        return json.dumps({"cause": cause_of(error)})


def as_user(uid: int, work: Callable[[], Any]) -> Any:
    """Runs `work` in a child process as that user, and returns its result, which must suit JSON."""
    child, reading = forked(lambda: _outcome(uid, work))
    with open(reading) as pipe:
        answer = json.loads(pipe.read() or '{"cause": "it was killed"}')
    os.waitpid(child, 0)
    if "cause" in answer:
        raise Refused(f"a step could not run as user {uid} ({answer['cause']})")
    return answer["result"]
