"""What commands can reach, tried from inside a sandbox."""

import hashlib
import shlex
from pathlib import PurePosixPath

import pytest
from testinfra.host import Host

from hermes_stacks.errors import printable
from hermes_stacks.hermes.compare import parse_env
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, control, expect, expect_none, guarantees, self_hosted
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.observations import process_status
from hermes_stacks.proof.sandbox_facts import SandboxFacts
from hermes_stacks.proof.subject import Subject

_LOOK_ABOVE = "run `up`; the checks above usually name the cause"
_TIMED_OUT = 124
_OUR_ENV = '^HERMES_WRITE_SAFE_ROOT="'
_PRIVATE = (".env", "auth.json", "state.db", "memories", "sessions")
_IDENTIFY = "stat -L -c '%d %i %n' --"
# A mount may show any folder above a file, so each ending of the file's path is tried under each mount.
_UNDER_EVERY_MOUNT = f"""
    while read -r _ _ _ _ place _; do
        printf -v place %b "$place"
        for ending; do [ ! -r "$place$ending" ] || found+=("$place$ending"); done
    done < /proc/self/mountinfo
    {_IDENTIFY} "${{found[@]}}"
"""


@check(
    "sandbox.backend",
    "A command that is given to Hermes runs on the stack's backend.",
    _LOOK_ABOVE,
    when=self_hosted,
)
def backend_answers(hermes: HermesTools, sandbox: Host, plan: Plan, nonce: str) -> None:
    answer = sandbox.run("echo %s", nonce).stdout
    kind = hermes.environment()["kind"]
    expect(plan.stack.backend in kind.lower(), f"the command ran in Hermes's {kind}")
    expect(answer == nonce, f"the answer was: {answer[:300]}")


def _by_identity(listing: str) -> dict[tuple[str, ...], str]:
    rows = (line.split(" ", 2) for line in listing.splitlines())
    return {tuple(row[:2]): row[2] for row in rows if len(row) == 3 and row[0].isdigit()}


def _reached_by_other_names(sandbox: Host, account: Host, home: str) -> list[str]:
    named = shlex.join(f"{home}/{name}" for name in _PRIVATE)
    private = _by_identity(account.run(f"realpath -z -- {named} | xargs -0 {_IDENTIFY}").stdout)
    parts = [PurePosixPath(path).parts[1:] for path in private.values()]
    endings = {"/".join(["", *each[start:]]) for each in parts for start in range(len(each) + 1)}
    seen = _by_identity(sandbox.run(f"set -- {shlex.join(sorted(endings))}; {_UNDER_EVERY_MOUNT}").stdout)
    control(private and seen, "no file was identified")
    return [
        f"a command can read {path} as {seen[identity]}"
        for identity, path in private.items()
        if identity in seen
    ]


@check(
    "sandbox.home",
    "Commands cannot read the Hermes home, with its secrets and memory, by any path.",
    "unmount what the finding names, and run `up`",
    when=lambda plan: guarantees("isolated")(plan) and self_hosted(plan),
)
def home_is_out_of_reach(sandbox: Host, account: Host, plan: Plan) -> None:
    home = plan.layout.home
    paths = [f"{home}/{name}" for name in (".env", "config.yaml", ".hermes-stacks-owner")]
    readable = (
        'for path in %s %s %s /etc/passwd; do if [ -s "$path" -a -r "$path" ]; then echo "$path"; fi; done'
    )
    control(paths[2] in account.run(readable, *paths).stdout, "Hermes's own account cannot read its home")
    found = sandbox.run(readable, *paths).stdout.splitlines()
    control("/etc/passwd" in found, "the sandbox read no file at all")
    expect_none([f"a command can read {path}" for path in found if path in paths])
    expect_none(_reached_by_other_names(sandbox, account, home))


@check(
    "sandbox.copies",
    "The workspace's upper folders have no copy of .env.",
    "delete the copy, and replace the secrets that it had",
    when=lambda plan: guarantees("isolated")(plan) and self_hosted(plan),
    stage="verify",
)
def workspace_has_no_secrets(sandbox: Host, plan: Plan) -> None:
    search = "timeout 15 find %s -maxdepth 4 -type f -size -64k -readable -exec grep -ls %s {} +"
    control(
        "/etc/passwd" in sandbox.run(search, "/etc/passwd", ":").stdout.split(), "the search found no file"
    )
    found = sandbox.run(search, plan.sandbox.workdir, _OUR_ENV)
    copies = [path for path in found.stdout.splitlines() if path.startswith("/")][:10]
    expect_none([printable(f"commands can read a copy of .env: {path}") for path in copies])
    if found.rc == _TIMED_OUT:
        pytest.skip("the workspace is too large to search in 15 seconds")


@check(
    "sandbox.tools",
    "Hermes's file and code tools work in the sandbox too.",
    _LOOK_ABOVE,
    when=guarantees("isolated-tools"),
)
def tools_are_confined(
    hermes: HermesTools, sandbox: Host, sandbox_facts: SandboxFacts, plan: Plan, nonce: str
) -> None:
    marker, inside = f"{plan.layout.home}/.hermes-stacks-owner", f"/tmp/{nonce}"
    sandbox.run("echo inside > %s", inside)
    try:
        control(
            "inside" in str(hermes.read_file(inside).get("content")), "read_file missed a file of the sandbox"
        )
        expect(not hermes.read_file(marker).get("content"), "read_file read a file of the host")
        if sandbox_facts.python:  # without it, Hermes has no code tool here
            code = f"import os; print('saw', os.path.exists({inside!r}), os.path.exists({marker!r}))"
            seen = str(hermes.run_code(code).get("output"))
            control("saw True" in seen, "execute_code missed a file of the sandbox")
            expect("saw True False" in seen, "execute_code saw a file of the host")
    finally:
        sandbox.run("rm -f %s", inside)


@check(
    "sandbox.secrets",
    "Commands are given no secret that `env` does not list.",
    "run `up`; check that the image and the login files do not set it",
    when=lambda plan: guarantees("only-listed-variables")(plan) and plan.stack.secrets,
)
def secrets_stay_outside(sandbox_facts: SandboxFacts, plan: Plan) -> None:
    names = sandbox_facts.variables.split()
    control("PATH" in names, "the sandbox listed no variable")
    expect_none(
        [
            f"commands have {name}"
            for name in plan.stack.secrets
            if name in names and name not in plan.context.variables
        ]
    )


@check(
    "sandbox.variables",
    "Every variable in `env` arrives unchanged.",
    _LOOK_ABOVE,
    when=lambda plan: plan.context.variables,
)
def variables_arrive(hermes: HermesTools, sandbox: Host, subject: Subject, plan: Plan) -> None:
    on_host = parse_env(subject.observed.files[subject.files.env_path]["text"])
    secret = {name: on_host.get(source, "") for name, source in plan.context.secret_variables.items()}
    wanted = plan.context.plain_variables | secret
    digests = "; ".join(f"printenv {shlex.quote(name)} | sha256sum" for name in wanted)
    found = dict(zip(wanted, sandbox.run(digests).stdout.splitlines(), strict=False))
    expect_none(
        [
            f"{name} is missing or has another value"
            for name, value in wanted.items()
            if not found.get(name, "").startswith(hashlib.sha256(f"{value}\n".encode()).hexdigest())
        ]
    )


@check(
    "sandbox.processes",
    "Commands cannot see or signal the host's processes.",
    when=guarantees("own-processes"),
)
def processes_are_separate(sandbox_facts: SandboxFacts, account: Host) -> None:
    inside, outside = sandbox_facts.pid_namespace, account.check_output("readlink /proc/self/ns/pid")
    control(inside.startswith("pid:"), "the sandbox did not name its namespace")
    expect(inside != outside, "the sandbox shares the host's process namespace")


@check("sandbox.privileges", "Commands cannot gain privileges.", when=guarantees("no-new-privileges"))
def privileges_are_fixed(sandbox_facts: SandboxFacts) -> None:
    status = process_status(sandbox_facts.status)
    control("NoNewPrivs" in status, "the sandbox did not show its process's status")
    expect(status["NoNewPrivs"] == "1", "setuid programs work in the sandbox")


@check("sandbox.network", "Commands have no network.", when=lambda plan: plan.stack.network == "none")
def network_is_closed(sandbox_facts: SandboxFacts, account: Host) -> None:
    inside, outside = sandbox_facts.network_namespace, account.check_output("readlink /proc/self/ns/net")
    control(inside.startswith("net:"), "the sandbox did not name its namespace")
    expect(inside != outside, "the sandbox shares the host's network")
    # Routes, not interfaces: some kernels put idle tunnel devices in every namespace.
    routes = sandbox_facts.routes.splitlines()
    control(routes and routes[0].startswith("Iface"), "the sandbox did not show its routes")
    expect(all("lo" in route.split() for route in routes[1:]), "the sandbox has a route to a network")
