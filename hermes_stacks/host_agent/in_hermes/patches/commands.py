"""Patches by which a command has the stack's environment, and ends when Hermes says that it has."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch

_ENVIRONMENT = "tools.environments.base:BaseEnvironment"
_COMMAND_ID = "HERMES_STACKS_COMMAND"
_GAVE_UP = re.compile(r"\[Command (timed out after \S+|interrupted)\]")
# For bash in the sandbox. It stops whatever has $mark or descends from that, and then kills it all.
_END_MARKED = """
[ -n "$mark" ] || exit; found=' '
for attempt in {1..20}; do
    new=$(grep -lasF -e "$mark" /proc/[0-9]*/{environ,cmdline})
    for pid in $found; do new+=" $(grep -las -e "^PPid:.$pid\\$" /proc/[0-9]*/status)"; done
    before=$found
    for path in $new; do
        pid=${path//[^0-9]}
        [[ $found == *" $pid "* ]] || { kill -STOP $pid && found+="$pid "; }
    done
    [ "$found" != "$before" ] || break
done 2>/dev/null
kill -KILL $found 2>/dev/null
"""
# /etc/profile replaces PATH. What the login files add goes first, as it does in a terminal.
_PATH_WITH_ADDITIONS = (
    '__path=; IFS=: read -ra __each <<< "$PATH"; for __one in "${__each[@]}"; do '
    '[[ :$HERMES_STACKS_PATH: == *":$__one:"* ]] || __path+=$__one:; done; PATH=$__path$HERMES_STACKS_PATH; '
)
_EXACT_PATH = "PATH=$HERMES_STACKS_PATH; "
_FOLDER_IS_GONE = "hermes-stacks: the working folder is gone or closed, so"


def _end_marked(sandbox: Any, finding_the_mark: str) -> None:
    """Kills the sandbox's processes that have the mark, and their descendants.

    It avoids `execute`, which gives up at once while the turn is being interrupted.
    """
    with contextlib.suppress(Exception):  # a sandbox that is gone has ended them
        process = sandbox._run_bash(f"mark={finding_the_mark}{_END_MARKED}", timeout=30)
        with process.stdout:
            process.wait(30)


@patch("version", "tools.terminal_tool:_resolve_container_task_id")
def _shared_sandbox(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes all conversations share one sandbox.

    From 0.22, each would have its own, except on Docker, and fill a cloud's quota.
    """
    task = original(*given, **named)
    return "default" if task.startswith("session:") else task


@patch("own_sandbox", f"{_ENVIRONMENT}.execute")
def _command_ending(
    policy: Policy, original: Any, sandbox: Any, command: str, *more: Any, **named: Any
) -> Any:
    """Makes Hermes kill a command in the sandbox when it times out or is interrupted.

    By itself, Hermes kills only its own end of the connection to the sandbox.
    """
    number, is_over = os.urandom(8).hex(), False
    # Over SSH, the start of a background command times out, since it keeps the line open.
    stays = "nohup bash -lc" in command and "/hermes_bg_" in command
    try:
        result = original(sandbox, f"export {_COMMAND_ID}={number}; {command}", *more, **named)
        gave_up = result["returncode"] in (124, 130) and _GAVE_UP.search(result["output"][-200:])
        is_over = stays or not gave_up
        return result
    finally:
        if not is_over:
            _end_marked(sandbox, f"{_COMMAND_ID}=''{number}")  # in two parts, or the script would find itself


@patch("own_sandbox", "tools.process_registry:ProcessRegistry.kill_process")
def _background_ending(policy: Policy, original: Any, registry: Any, session_id: str, **named: Any) -> Any:
    """Makes Hermes kill all of a background command. By itself it kills only the shell that started it."""
    session = registry.get(session_id)
    if session and session.env_ref and session.pid and not session.exited:
        files = f"/proc/{int(session.pid)}/{{cmdline,environ}}"
        _end_marked(session.env_ref, f"$(grep -haos '{_COMMAND_ID}=[0-9a-f]\\{{16\\}}' {files} | head -n 1)")
    return original(registry, session_id, **named)


@patch("own_sandbox", f"{_ENVIRONMENT}._wrap_command")
def _working_folder(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes go back to the workspace when the working folder is gone, and tell the model.

    It would fail there for good. A command meant for that folder is refused, and not run in another.
    """
    script, telling_the_folder, last = original(*given, **named).rsplit("\n", 2)
    back = f"builtin cd -- {shlex.quote(policy['workdir'])}"
    refusal = f'echo "{_FOLDER_IS_GONE} nothing ran. You are now in $PWD."; {telling_the_folder}; exit 126'
    script = script.replace(" || exit 126\n", f" || {{ {back}; {refusal}; }}\n", 1)
    leaving = f'[ -d "$PWD" ] || {{ {back}; echo "{_FOLDER_IS_GONE} you are now in $PWD."; }}'
    return "\n".join([script, leaving, telling_the_folder, last])


def _path_restored(policy: Policy) -> str:
    return _EXACT_PATH if policy["path_from"] == "stack" else _PATH_WITH_ADDITIONS


@patch("path_from", f"{_ENVIRONMENT}.init_session")
def _login_path(policy: Policy, original: Any, sandbox: Any) -> Any:
    run_bash = sandbox._run_bash

    def keeping_the_path(script: str, *, login: bool = False, **named: Any) -> Any:
        if login:
            script = f"HERMES_STACKS_PATH=$PATH exec bash -lc {shlex.quote(_path_restored(policy) + script)}"
        return run_bash(script, login=False, **named)

    sandbox._run_bash = keeping_the_path
    return original(sandbox)


@patch("path_from", "tools.process_registry:ProcessRegistry.spawn_via_env")
def _background_path(policy: Policy, original: Any, registry: Any, *given: Any, **named: Any) -> Any:
    """Makes a background command keep the sandbox's PATH, since it gets a login shell of its own."""
    named |= dict(zip(("env", "command"), given))
    command = named["command"]
    session = original(registry, **named | {"command": _path_restored(policy) + command})
    session.command = command
    return session


@patch("own_sandbox", "tools.file_operations:ShellFileOperations._exec")
def _file_commands(policy: Policy, original: Any, files: Any, command: str, *more: Any, **named: Any) -> Any:
    """Corrects the shell commands of the file tools.

    Before 0.22, a new file keeps a temporary file's mode, a link is replaced, and `.` is not searched.
    """
    moving, making = '; mv -f "$tmp" "$t"; trap - EXIT', 'tmp="$(mktemp -p "$d" '
    if command.endswith(f'cat > "$tmp"{moving}'):
        following = 'if [ -L "$t" ]; then t=$(readlink -f -- "$t"); d=${t%/*}/; fi; '
        command = (following + making).join(command.removesuffix(moving).rsplit(making, 1))
        command += f'; [ -e "$t" ] || chmod =rw "$tmp" || true{moving}'
    elif command.startswith("set -o pipefail; grep -rnH --exclude-dir='.*' "):
        command = command.replace("'.*'", "'.[!./]*'", 1)
    return original(files, command, *more, **named)


@patch("isolated", "tools.environments.docker:DockerEnvironment._build_init_env_args")
def _variable_names(policy: Policy, original: Any, *given: Any) -> Any:
    """Makes Hermes pass Docker only the names of variables. The guard sets their values.

    Before 0.22 the values would be arguments, which `ps` shows.
    """
    return [word.partition("=")[0] for word in original(*given)]
