"""The ansible-runner process: one request on stdin, events as JSON lines on stdout."""

import fcntl
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import ansible_mitogen
import ansible_runner
import psutil

from hermes_stacks.assets import ROLES

_PREFIX = "hermes-stacks-play-"
# Mitogen starts from an encoded program. It quotes that when it fails, and so does a sudo that refuses.
_MITOGEN_COMMAND = re.compile(r"( Command was: | -c \S{0,2}import sys;sys\.path=).*")


def _emit(**event: Any) -> None:
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(event).encode() + b"\n")


def _lock(folder: Path | str) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return descriptor


def _sweep_killed_runs() -> None:
    """Deletes the folders that killed runs left behind.

    A run locks its folder before it writes the play, so an unlocked folder with a play is abandoned.
    """
    for play in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/play.*"):
        with suppress(OSError):
            os.close(_lock(play.parent))
            shutil.rmtree(play.parent)


def _kill_workers() -> None:
    """Kills the playbook's workers. ansible-runner kills its process group, but each worker has left that."""
    for playbook in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            playbook.suspend()  # so that it forks no more
            for worker in playbook.children():
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


def _fail(reason: str) -> None:
    _emit(failure=_MITOGEN_COMMAND.sub("", reason))


def _reason(result: dict[str, Any]) -> str:
    result = next((item for item in result.get("results", []) if item.get("failed")), result)
    detail = "\n".join(str(result.get("stderr") or "").strip().splitlines()[-6:])
    message = str(result.get("msg") or "").removeprefix("Task failed: ").strip()
    return detail if detail and "non-zero return code" in message.lower() else message or detail


class _Events:
    def __init__(self) -> None:
        self.stats: dict[str, Any] = {}
        self._announcement = threading.Timer(0, _emit)

    def __call__(self, event: dict[str, Any]) -> bool:
        kind, data = event["event"], event.get("event_data", {})
        task = str(data.get("task", "")).rpartition(" : ")[2]
        if kind == "playbook_on_task_start":
            # A task starts before its condition is read, so one that is over at once is not announced.
            self._announcement.cancel()
            _emit(role=data.get("role", ""))
            self._announcement = threading.Timer(0.4, _emit, kwargs={"task": task})
            self._announcement.daemon = True
            self._announcement.start()
        elif kind == "runner_on_skipped":
            self._announcement.cancel()
        elif kind == "runner_on_ok" and data["res"].get("changed"):
            _emit(task=task, changed=task)
        elif kind == "runner_on_failed" and not data.get("ignore_errors"):
            refusal = data["task_action"].endswith(("assert", "fail"))
            _fail(_reason(data["res"]) if refusal else f'"{task}" failed: {_reason(data["res"])}')
        elif kind == "runner_on_unreachable":
            _fail(f"the connection was lost; run the command again. {_reason(data['res'])}")
        elif kind in ("error", "verbose") and "ERROR" in event["stdout"]:
            _fail(event["stdout"].strip())
        elif kind == "playbook_on_stats":
            self.stats = data.get("artifact_data", {})
        return False  # nothing is kept on disk


def _run(request: dict[str, Any], play_folder: Path, cancelled: threading.Event) -> None:
    # A local task starts in the play's folder, whichever user it becomes.
    play_folder.chmod(0o711)
    (play := play_folder / "play.yml").touch(mode=0o600)
    play.write_text(request["play"])
    folder = play_folder / "own"
    folder.mkdir(mode=0o700)
    inventory = {"all": {"hosts": {"stack-host": request["inventory"]}}}
    (folder / "hosts.json").write_text(json.dumps(inventory))
    (folder / "vars.yml").write_text(request["variables"])
    # In place of the user's own. By default, Ansible looks for a task's result a thousand times a second.
    (folder / "ansible.cfg").write_text("[defaults]\ninternal_poll_interval = 0.005\n")
    events = _Events()

    def should_cancel() -> bool:
        if not cancelled.is_set():
            return False
        _kill_workers()
        return True

    result = ansible_runner.run(
        private_data_dir=str(folder),
        playbook=str(play),
        inventory=str(folder / "hosts.json"),
        cmdline=shlex.join(["-e", f"@{folder}/vars.yml", *(["--check"] if request["check"] else [])]),
        envvars={
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            # Root must leave no files in a user's checkout, which is where the callback is.
            **({"PYTHONDONTWRITEBYTECODE": "1"} if "SUDO_USER" in os.environ else {}),
            "ANSIBLE_CONFIG": str(folder / "ansible.cfg"),
            "ANSIBLE_HOME": str(folder / "home"),
            "ANSIBLE_ROLES_PATH": str(ROLES),
            "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callbacks")),
            # Any module's result may carry facts, and these would outrank a role's defaults.
            "ANSIBLE_INJECT_FACT_VARS": "false",
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_NOCOLOR": "true",
            "ANSIBLE_HOST_KEY_CHECKING": "true",
            "ANSIBLE_SSH_ARGS": shlex.join(request["ssh_options"]),
            "ANSIBLE_SSH_TRANSFER_METHOD": "piped",  # sftp and scp fail where the login prints
            "ANSIBLE_TIMEOUT": "30",
            "ANSIBLE_STRATEGY_PLUGINS": str(Path(ansible_mitogen.__file__).parent / "plugins" / "strategy"),
            "ANSIBLE_STRATEGY": "mitogen_linear",
        },
        settings={"pexpect_timeout": 0.2},
        event_handler=events,
        cancel_callback=should_cancel,
        quiet=True,
    )
    _emit(status=result.status, stats=events.stats)


def main() -> None:
    request = json.loads(sys.stdin.readline())
    cancelled = threading.Event()

    def cancel_when_the_parent_ends() -> None:
        os.read(0, 1)
        cancelled.set()

    threading.Thread(target=cancel_when_the_parent_ends, daemon=True).start()
    _sweep_killed_runs()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder:
        _lock(folder)
        _run(request, Path(folder), cancelled)


if __name__ == "__main__":
    main()
