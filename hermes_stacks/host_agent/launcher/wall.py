"""Hermes's wall: a bwrap sandbox that has Hermes's code, its home and the system's programs.

It has no workspace, and no way to start a sandbox but to ask the supervisor.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.launcher.guard_client import SUPERVISOR
from hermes_stacks.host_agent.launcher.hermes_code import HermesCode
from hermes_stacks.host_agent.launcher.supervisor import Supervisor
from hermes_stacks.host_agent.sandbox.bwrap import SYSTEM_PATH, Attempts, bwrap_command
from hermes_stacks.host_agent.sandbox.file_view import FileView, system_view
from hermes_stacks.host_agent.sandbox.hermes_mounts import CREDENTIAL_FILES, PINNED, real_folders

_NOTICES = "/run/hermes-stacks/notices"
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "HERMES_CA_BUNDLE")
# Of the caller's environment, which in your own account may hold any secret.
_LET_IN = re.compile(
    r"HOME|USER|LOGNAME|LANG|LANGUAGE|LC_\w+|TZ|TERM|COLORTERM|NO_COLOR|(?i:(https?|all|no)_proxy)"
    r"|INVOCATION_ID|WATCHDOG_USEC|SPT_NOENV|HERMES_STACKS_(MENDS|PROVEN)"
)


def _add_home(view: FileView, home: Path) -> None:
    view.pin(real := view.real(home), writable=True)
    pinned = real_folders(real, (*PINNED, "sandboxes"))
    for name in (name for name in (*PINNED, "sandboxes") if real / name not in pinned):
        raise OSError(f"{home / name} is a link, so nothing ran. Replace it with a folder")
    for folder in pinned:
        view.pin(folder, writable=True)
    view.empty(real / "sandboxes")  # commands write there
    if os.path.isdir(real / CREDENTIAL_FILES) and not os.path.islink(real / CREDENTIAL_FILES):
        view.pin(real / CREDENTIAL_FILES, writable=False)


def hermes_view(folder: Path, policy: dict[str, Any], code: HermesCode) -> FileView:
    wall, home = policy["wall"], Path(policy["environment"]["HERMES_HOME"])
    view, code_folders = system_view(nests=bool(wall["binds"])), code.folders
    shown = ["/etc/hermes", *code_folders, *wall["shown"], *filter(None, map(os.environ.get, _AUTHORITIES))]
    for writable in (Path(path).resolve() for path in wall["writable"]):
        for path in (path for path in shown if Path(path).resolve().is_relative_to(writable)):
            raise OSError(
                f"Hermes needs {path}, which commands can change, so nothing ran. Move it elsewhere"
            )
    view.show(*shown)
    view.hide(*wall["writable"], *wall["hidden"])
    view.hide_sockets()
    _add_home(view, home)
    for inside in (path for path in code_folders if Path(path).is_relative_to(home) and os.path.exists(path)):
        view.pin(Path(inside).resolve(), writable=False)  # you run that Hermes outside the wall too
    Path(wall["tmp"]).mkdir(0o700, exist_ok=True)
    view.pin(view.real(wall["tmp"]), writable=True)
    view.show(running_archive(), *(folder / name for name in wall["files"]))
    for name in wall["guards"]:
        view.bind(folder / "guard-client", folder / name, writable=False)
    for bind in wall["binds"]:
        view.bind(*bind)
    # Hermes wants its working folder to exist. Whatever it looks for there, it finds nothing.
    if wall["workdir"]:
        view.empty(wall["workdir"])
        view.arguments += ["--remount-ro", str(view.real(wall["workdir"]))]
    return view


def run_behind_wall(
    folder: Path, policy: dict[str, Any], code: HermesCode, command: list[str], *, ends_with_caller: bool
) -> NoReturn:
    wall, view = policy["wall"], hermes_view(folder, policy, code)
    supervisor = Supervisor({name: str(folder / name) for name in wall["guards"]})
    variables = {name: value for name, value in os.environ.items() if _LET_IN.fullmatch(name)}
    variables |= {
        name: os.environ[name] for name in (*_AUTHORITIES, *policy["environment"]) if name in os.environ
    }
    variables |= {"PATH": f"{folder}:{SYSTEM_PATH}", "TMPDIR": wall["tmp"]}
    variables |= {"NOTIFY_SOCKET": _NOTICES} if "NOTIFY_SOCKET" in os.environ else {}
    for source, target in zip(supervisor.listen(Path(os.environ["TMPDIR"])), (SUPERVISOR, _NOTICES)):
        view.bind(source, target, writable=False)
    options = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--new-session"]
    options += ["--die-with-parent", *view.arguments, "--dir", str(view.real(Path.home()))]
    attempts = Attempts(view)
    bwrap, arguments = bwrap_command([*options, *attempts.options, "--chdir", policy["directory"]], variables)
    init = [os.path.realpath(sys.executable), "-IS", str(folder / "wall-init")]
    supervisor.run(
        [*bwrap, *init, *command],
        {},
        ends_with_caller=ends_with_caller,
        again=lambda status: attempts.is_another_due(status, arguments),
    )
