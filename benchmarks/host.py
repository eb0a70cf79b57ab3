"""A Docker stack on a lab host, against stock Ansible, pyinfra and an empty Pulumi program."""

import json
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from benchmarks.delay import Relay
from benchmarks.timing import medians, report
from hermes_stacks.assets import ROLES, host_agent
from hermes_stacks.host_agent.bootstrap import archive_name
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan, make_plan
from hermes_stacks.project.loading import context_of, with_digests
from hermes_stacks.trees import Tree, merge
from tests.lab import Host, sandbox_archive, start_host
from tests.support import Project, Stack, lab_values

PYINFRA = Path(__file__).parents[1] / ".tools/pyinfra/bin/pyinfra"
UNCHANGED_UP = ["pulumi", "up", "--refresh", "-y", "-f", "--expect-no-changes"]


def _plan(name: str, values: Tree, project: Project) -> Plan:
    return make_plan(with_digests(context_of(name, values, project.root)))


def _steps(plan: Plan) -> list[Step]:
    return [Step(role.name, merge({}, role.variables)) for role in plan.roles]


def _stock_ansible(project: Project, host: Host, plan: Plan) -> None:
    roles = [
        {"role": step.role, "vars": {f"{step.role}_{key}": value for key, value in step.variables.items()}}
        for step in _steps(plan)
    ]
    play = {
        "hosts": "all",
        "become": True,
        "gather_subset": ["!all", "!min", "distribution", "pkg_mgr"],
        "roles": roles,
    }
    play["vars"] = {
        "hermes_stacks_owner": f"project/{plan.name}",
        "ansible_python_interpreter": "/usr/bin/python3",
    }
    (project.root / "play.json").write_text(json.dumps([play]))
    settings = ["env", "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=true", f"ANSIBLE_ROLES_PATH={ROLES}"]
    project.execute([*settings, "ansible-playbook", "-i", f"{host.name},", "play.json"])


def _plain_pulumi(stack: Stack) -> Callable[[], object]:
    exports = stack.project.cli("env", stack.name).stdout
    return lambda: stack.project.execute(["sh", "-c", f"{exports}exec {shlex.join(UNCHANGED_UP)}"])


def empty_program(folder: Path) -> Callable[[], object]:
    project = Project(folder)
    (folder / "__main__.py").write_text("import pulumi\n")
    stack = project.stack("empty", {"backend": "local"})
    stack.pulumi("up", "--yes")
    return _plain_pulumi(stack)


def _pyinfra(stack: Stack, host: Host) -> Callable[[], object]:
    (copies := stack.project.root / "copies").mkdir()
    paths = [f"{stack.home}/.env", f"{stack.home}/config.yaml"]
    paths += [
        f"{stack.policy}/{name}" for name in ("enter", "enter.json", "docker", "docker.json", "image-id")
    ]
    paths.append(f"{stack.policy}/{archive_name(host_agent())}")
    subprocess.run(
        f"ssh {host.name} sudo tar -cP {shlex.join(paths)} | tar -x -C {copies} 2>/dev/null",
        shell=True,
        check=True,
    )
    known_hosts = host.key_file.with_name("known_hosts")
    login = [
        "--user=admin",
        f"--key={host.key_file}",
        "--data",
        f"ssh_known_hosts_file={known_hosts}",
        "--sudo",
        "-y",
    ]
    deploy = str(Path(__file__).with_name("pyinfra_deploy.py"))
    return lambda: stack.project.execute(
        ["env", f"DATA={copies}", str(PYINFRA), *login, host.address, deploy]
    )


def _unchanged(project: Project, host: Host, values: Tree, rounds: int) -> None:
    stack = project.stack("bench", values, {"TOKEN": "secret"})
    stack.up()
    plan, ours = _plan("bench", values, project), _plain_pulumi(stack)
    rivals = {
        "ours": lambda: project.cli("up", "bench", "--yes"),
        "plain": ours,
        "ansible": lambda: _stock_ansible(project, host, plan),
        "pyinfra": _pyinfra(stack, host),
    }
    times = medians(rivals | {"empty": empty_program(project.root.with_name("empty"))}, rounds)
    report("Unchanged `up` / stock pipelined Ansible", times["ours"], times["ansible"], 0.25)
    report("Unchanged `up` / pyinfra", times["ours"], times["pyinfra"], 0.5)
    report("Unchanged `pulumi up` / an empty Pulumi program", times["plain"], times["empty"], 2)

    relay = Relay(host.address, 22)
    stack.change(
        host={
            "address": "127.0.0.1",
            "port": relay.port,
            "user": "admin",
            "key_file": str(host.key_file),
            "host_key": host.host_key,
        }
    )
    stack.up()

    def delayed(seconds: float) -> None:
        relay.round_trip = seconds
        ours()

    times = medians({"far": lambda: delayed(0.05), "near": lambda: delayed(0)}, rounds)
    report("Unchanged `pulumi up`, 50 ms away / no delay", times["far"], times["near"], 1.5)


def _new_client(project: Project, host: Host, values: Tree, rounds: int) -> None:
    plans = iter([_plan(f"client{number}", values, project) for number in range(2 * rounds)])

    def ours() -> None:
        plan = next(plans)
        run_steps(
            StackHost.of(plan.stack.host, plan.layout, f"project/{plan.name}"),
            _steps(plan),
            "/usr/bin/python3",
            lambda _: None,
            root=True,
        )

    times = medians({"ours": ours, "stock": lambda: _stock_ansible(project, host, next(plans))}, rounds)
    report("Adding a client, Ansible's part / stock pipelined Ansible", times["ours"], times["stock"], 0.5)


def measure(folder: Path, rounds: int) -> None:
    with start_host(prepared=True) as host:
        values = lab_values(
            host, backend="docker", image={"archive": str(sandbox_archive())}, docker={"daemon": "system"}
        )
        project = Project(folder / "project")
        _unchanged(project, host, values, rounds)
        _new_client(project, host, values, rounds)
