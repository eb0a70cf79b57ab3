"""Runs roles on a host. ansible-runner forks, which gRPC does not survive, so it gets its own process."""

import getpass
import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import yaml

from hermes_stacks import log
from hermes_stacks.errors import StackError
from hermes_stacks.hosts.environment import child_environment
from hermes_stacks.hosts.openssh import route_to
from hermes_stacks.hosts.shared_ssh import NO_ROOM, ssh_options
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from hermes_stacks.trees import Tree

Progress = Callable[[str], None]
_NEXT_STEP = {"step": "next"}


@dataclass(frozen=True)
class Step:
    role: str
    variables: Tree
    tasks: str = "main"


@dataclass(frozen=True)
class Played:
    by_step: list[list[Tree]]
    """What each step's role reported as its own, for `snapshot.take`."""
    shared: Tree
    """What they found out for the stack's other host."""
    changed: list[str]
    """The names of the tasks that changed something, or would have."""

    @property
    def owned(self) -> list[Tree]:
        return [item for step in self.by_step for item in step]


def _ignore(_: str) -> None:
    pass


class _Unsafe(dict[str, object]):
    """Variables that get the tag `!unsafe`.

    Without the tag, Ansible would evaluate `{{ }}` in users' text and a host's, keys included.
    """


class _Dumper(yaml.SafeDumper):
    def represent_unsafe(self, variables: _Unsafe) -> yaml.Node:
        return self.represent_mapping("!unsafe", json.loads(json.dumps(variables)))


_Dumper.add_representer(_Unsafe, _Dumper.represent_unsafe)


def _inventory(host: Host, *, via_sudo: bool) -> Tree:
    """Returns the host's inventory variables.

    They name the login, since Mitogen skips sudo only when told that the login is already the right user.
    """
    if host.is_local:
        login = "root" if via_sudo or os.getuid() == 0 else getpass.getuser()
        return {"ansible_connection": "local", "ansible_user": login}
    return {"ansible_host": host.address, "ansible_user": route_to(host).user}


def _request(site: StackHost, steps: Sequence[Step], python: str, *, root: bool, via_sudo: bool) -> Tree:
    inventory = _inventory(site.host, via_sudo=via_sudo)
    variables = {
        "ansible_python_interpreter": python,  # not in the inventory, whose values are templates
        "hermes_stacks_root": root,
        "hermes_stacks_owner": site.owner,
    }
    tasks: list[Tree] = []
    for index, step in enumerate(steps):
        if index:  # so that what the roles report can be told apart
            tasks.append({"ansible.builtin.set_stats": {"data": {"hermes_owned": [_NEXT_STEP]}}})
        tasks.append(
            {
                # role_specs.py has held the variables to the role's specification, which spares a task.
                "ansible.builtin.include_role": {
                    "name": step.role,
                    "tasks_from": step.tasks,
                    "rolespec_validate": False,
                },
                "vars": _Unsafe({f"{step.role}_{key}": value for key, value in step.variables.items()}),
            }
        )
    play: Tree = {
        "hosts": "all",
        "gather_subset": ["!all", "!min", "distribution", "pkg_mgr"],
        "tasks": tasks,
    }
    if site.account:
        play["become"] = True
    elif via_sudo:  # Ansible runs as root; what is yours is still made as you
        play |= {"become": True, "become_user": getpass.getuser()}
    return {
        "play": yaml.dump([play], Dumper=_Dumper, sort_keys=False),
        "variables": yaml.dump(_Unsafe(variables), Dumper=_Dumper),
        "inventory": inventory | {"mitogen_ssh_compression": False},
    }


def _play(
    request: Tree, progress: Progress, on_role: Callable[[str], object] = _ignore, *, via_sudo: bool
) -> Played | str:
    """Runs the play in a child process, and returns its result or the reason why it failed."""
    command = [sys.executable, "-B", "-m", "hermes_stacks.hosts.runner"]
    child = subprocess.Popen(
        ["sudo", "-n", "-H", "--", *command] if via_sudo else command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=child_environment(),
        text=True,
        process_group=0,  # one Ctrl-C lets the playbook finish, as Pulumi promises
    )
    assert child.stdin
    assert child.stdout
    changed, failure = [], "Ansible ended without a result"
    end: Tree = {}
    with child:  # the child cancels when its stdin closes, which also happens if we are killed
        child.stdin.write(json.dumps(request) + "\n")
        child.stdin.flush()
        for line in child.stdout:
            event = json.loads(line) if line.startswith('{"') else {"failure": line.strip() or failure}
            if "task" in event:
                progress(event["task"])
            if "role" in event:
                on_role(event["role"])
            changed += [event["changed"]] if "changed" in event else []
            failure = event.get("failure", failure)
            end = event if "status" in event else end
    if end.get("status") != "successful":
        return failure
    by_step: list[list[Tree]] = [[]]
    for item in end["stats"].get("hermes_owned", []):
        by_step.append([]) if item == _NEXT_STEP else by_step[-1].append(item)
    return Played(by_step, end["stats"].get("hermes_shared", {}), changed)


def run_steps(
    site: StackHost,
    steps: Sequence[Step],
    python: str,
    progress: Progress,
    *,
    root: bool,
    check: bool = False,
    on_role: Callable[[str], object] = _ignore,
) -> Played:
    """Runs the steps as one play. `on_role` is given the name of each task's role as the task begins."""
    # Ansible leaves the terminal, and with it sudo's ticket, so here it is started as root.
    via_sudo = root and site.host.is_local and os.getuid() != 0
    request = _request(site, steps, python, root=root, via_sudo=via_sudo) | {"check": check}
    log.note(site.host, f"{'check' if check else 'play'} {', '.join(step.role for step in steps)}")
    for options in [[]] if site.host.is_local else ssh_options(site.host):
        outcome = _play(request | {"ssh_options": options}, progress, on_role, via_sudo=via_sudo)
        if isinstance(outcome, Played):
            return outcome
        if NO_ROOM not in outcome:
            break
    raise StackError(f"On {site.host}: {outcome}")
