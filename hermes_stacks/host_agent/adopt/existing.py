"""Reads the homes, the program and the gateway of a Hermes that was set up by hand, always as its user."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import pwd
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import hermes, processes, users
from hermes_stacks.host_agent.update.seals import HOME_MARKER, PROFILES

LARGEST = 2**20
READ = (
    *("config.y*", ".env", "SOUL.md", "cron/jobs.json", "active_profile"),
    *("pairing/*-approved.json", "platforms/pairing/*-approved.json"),
)
LISTED = ("*", "plugins/*", "hooks/*", "profiles/*")


def login() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def enter(user: str | None, home: str | None) -> Path:
    """Becomes the user, and returns the path of its Hermes home.

    Whoever owns a home decides what Hermes runs, so it must be that user's.
    """
    users.log_in_as(user or login())
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    path = Path.home() / os.path.expanduser(home or os.environ.get("HERMES_HOME") or "~/.hermes")
    try:
        owner = path.stat().st_uid
    except OSError as error:
        raise Refused(f"{login()} has no Hermes home at {path}: {error.strerror}.") from None
    if owner != os.getuid():
        name = next((each.pw_name for each in pwd.getpwall() if each.pw_uid == owner), f"the id {owner}")
        raise Refused(f"{path} belongs to {name}, and is read only as its owner.")
    if not any((path / name).exists() for name in ("config.yaml", ".env")):
        raise Refused(f"{path} is no Hermes home: it has neither config.yaml nor .env.")
    return path


def open_in(home: Path) -> dict[str, list[str]]:
    """Lists the home's files that each of the user's processes has open, leaving out its profiles'."""
    top, found = f"{home.resolve()}/", {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if process.stat().st_uid == os.getuid():
                names = [
                    path[len(top) :] for path in processes.open_files(process.name) if path.startswith(top)
                ]
                found[process.name] = [name for name in names if not name.startswith(f"{PROFILES}/")]
    return {pid: names for pid, names in found.items() if names}


def _is_locked(path: Path) -> bool:
    """Tells whether the file is locked, which shows a gateway even in a container or without /proc."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _serving_home(home: Path) -> Path:
    """Returns the home whose gateway serves this one. A gateway can serve other profiles too."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if home.parent.name == PROFILES and not _is_locked(home / "gateway.lock"):
            state = json.loads((home.parents[1] / "gateway_state.json").read_bytes())
            return home.parents[1] if home.name in state["served_profiles"] else home
    return home


def _disabling(unit: str, *, is_users: bool) -> str:
    return f"{'systemctl --user' if is_users else 'sudo systemctl'} disable --now {shlex.quote(unit)}"


def _enabled_units(home: Path) -> Iterator[str]:
    """Yields the command that disables each unit which would start this home's gateway at the next boot."""
    for folder, is_users in (
        (Path.home() / ".config/systemd/user", True),
        (Path("/etc/systemd/system"), False),
    ):
        for unit in sorted(folder.glob("*.wants/*.service")):
            with contextlib.suppress(OSError):
                text = unit.read_text(errors="replace").replace("%h", str(Path.home()))
                named = re.search(r'HERMES_HOME="?([^"\n]+)', text)
                is_mine = is_users or login() in (re.findall(r"(?m)^User=(\S+)", text) or ["root"])
                its_home = Path(named[1].strip()) if named else Path.home() / ".hermes"
                is_gateway = re.search(r"(?m)^ExecStart=.*hermes.*[ \"]gateway\b", text)
                if is_mine and is_gateway and its_home.resolve() == home.resolve():
                    yield _disabling(unit.name, is_users=is_users)


def gateway_of(home: Path) -> dict[str, Any]:
    """Describes the home's gateway: whether it `runs`, and how to `stop` it for good.

    It also has the `pid` and the `environment`, if the process can be seen.
    """
    home = _serving_home(home)
    runs, stop = _is_locked(home / "gateway.lock"), list(_enabled_units(home))
    pid = next((pid for pid, names in open_in(home).items() if "gateway.lock" in names), "") if runs else ""
    group = processes.read(pid, "cgroup") if pid else ""
    # A desktop's terminals run in units too, which are not the gateway's own.
    if (unit := re.search(r"(?m)/([^/\n]+\.service)$", group)) and processes.run(
        ["systemctl", *(["--user"] if "/user@" in group else []), "show", "-p", "MainPID", "--value", unit[1]]
    ).stdout.strip() == pid:
        stop.append(_disabling(unit[1], is_users="/user@" in group))
    if runs and not stop:
        stop = [f"HERMES_HOME={shlex.quote(str(home))} hermes gateway stop"]
    pairs = (entry.partition("=") for entry in (processes.read(pid, "environ") if pid else "").split("\0"))
    environment = {name: value for name, has_value, value in pairs if name and has_value}
    return {
        "runs": runs,
        "pid": pid,
        "stop": " && ".join(dict.fromkeys(stop)),
        "environment": environment if "PATH" in environment else {},  # a new process title overwrites it
    }


def how_to_stop(user: str, command: str) -> str:
    return f"Stop it{'' if command.startswith('sudo ') else f' as {user}'} with: {command}"


def rival(user: str, home: str) -> str:
    """Says how to stop a gateway that would share a copy's bots and jobs. Returns "" if there is none."""
    if not users.exists(user):
        return ""
    users.log_in_as(user)
    if not os.path.isdir(home) or not (gateway := gateway_of(Path(home)))["stop"]:
        return ""
    state = "still runs" if gateway["runs"] else "would start again at the next boot"
    return f"The gateway of {home} {state}. {how_to_stop(user, gateway['stop'])}"


def _command(home: Path, pid: str) -> str:
    """Finds the `hermes` command. The running gateway's comes first, since a user may have several."""
    words = processes.read(pid, "cmdline").split("\0")[:2] if pid else []
    root = home.parents[1] if home.parent.name == PROFILES else home
    places = [Path(word).with_name("hermes") for word in reversed(words) if re.match(r"/.*\w$", word)]
    places += [Path.home() / ".local/bin/hermes", root / "hermes-agent/venv/bin/hermes"]
    return next((str(path) for path in places if path.is_file() and os.access(path, os.X_OK)), "hermes")


def installed(program: str, command: str = "hermes") -> dict[str, Any]:
    """Returns what `hermes.answer_to` does, plus `is_shared`: whether other accounts could use it too."""
    try:
        found: dict[str, Any] = hermes.answer_to(program, command, None)
    except Refused:  # such as a script that enters a container
        return {}
    if found:
        found["command"] = os.path.realpath(found["command"])
        paths = [Path(found[key]) for key in ("command", "python")]
        steps = {step for path in paths for each in (path, path.resolve()) for step in (each, *each.parents)}
        found["is_shared"] = all(step.stat().st_uid == 0 and step.stat().st_mode & 1 for step in steps)
    return found


def _described(home: Path) -> dict[str, Any]:
    """Returns a home's path, the contents of its settings files, its entries' names and its gateway.

    Each byte of a file becomes one character. A file that is too large is cut to LARGEST + 1.
    """
    files = {}
    for path in (path for pattern in READ for path in home.glob(pattern) if path.is_file()):
        with path.open("rb") as file:
            files[str(path.relative_to(home))] = file.read(LARGEST + 1).decode("latin-1")
    names = sorted(str(path.relative_to(home)) for pattern in LISTED for path in home.glob(pattern))
    return {"path": str(home), "files": files, "names": names, "gateway": gateway_of(home)}


def survey(user: str | None, home: str | None, program: str) -> dict[str, Any]:
    """Describes the `homes`, which are this one and its profiles, and the `hermes` that ran the program."""
    try:
        path = enter(user, home)
        if (path / HOME_MARKER).exists():
            raise Refused(f"{path} is the home of a stack, which `verify` checks.")
    except Refused as error:
        return {"refusal": str(error)}
    profiles = sorted(each for each in path.glob(f"{PROFILES}/[!.]*") if each.is_dir())
    homes = [_described(each) for each in (path, *profiles) if not (each / HOME_MARKER).exists()]
    return {
        "user": login(),
        "user_home": str(Path.home()),
        "homes": homes,
        "hermes": installed(program, _command(path, homes[0]["gateway"]["pid"])),
    }
