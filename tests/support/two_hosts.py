"""A stack that can move between the hosts `a` and `b`, which are two temporary homes.

The host agent and the providers are the real ones. The gateway is a file, the proof a stand-in, and the
engine a few lines. tests/docs/test_agency_guide.py has those for real.
"""

import os
import shutil
import sys
from collections import defaultdict
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

import pytest

from hermes_stacks import assets
from hermes_stacks.host_agent import server
from hermes_stacks.host_agent.backup import restoring
from hermes_stacks.host_agent.protocol import GATEWAY, PlanRecord, Refused
from hermes_stacks.host_agent.system import machine
from hermes_stacks.host_agent.update import control, own_archive, running
from hermes_stacks.hosts import connection, interpreters, stack_host
from hermes_stacks.operations import move
from hermes_stacks.operations.update import run
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.scaffold import init_project
from hermes_stacks.project.state import Deployment, State
from hermes_stacks.proof.results import Report
from hermes_stacks.resources import claim, generation, inputs, moving
from hermes_stacks.resources.provider import _usable

STACK = """config:
  hermes:schema: 2
  hermes:backend: local
  hermes:host: {address: a, sudo: false}  # its first
"""


class _Forked:
    """A server of the host agent, as a fork of this process with another HOME."""

    def __init__(self, home):
        pipes = [os.pipe() for _ in range(3)]
        if not (child := os.fork()):
            try:
                for number, pipe in enumerate(pipes):
                    os.dup2(pipe[bool(number)], number)
                os.closerange(3, 4096)
                os.environ["HOME"] = str(home)
                sys.stdin, sys.stdout, sys.stderr = (os.fdopen(n, mode) for n, mode in enumerate("rww"))
                server.main()
                sys.stdout.flush()
            except Exception:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)
        for number, pipe in enumerate(pipes):
            os.close(pipe[bool(number)])
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(pipes[n][not n], mode) for n, mode in enumerate(("wb", "rb", "rb"))
        )
        self._child = child

    def wait(self):
        return os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1])


class TwoHosts:
    def __init__(self, root):
        self.root, self.project, self.state = root, init_project(root / "project"), {}
        self.file = self.project.stack_path("acme")
        self.file.write_text(STACK)

    def policy(self, host):
        return self.root / host / ".config/hermes-stacks/acme"

    def home(self, host):
        return self.root / host / ".local/state/hermes-stacks/acme/hermes"

    def workspace(self, host):
        return self.root / host / "hermes-workspaces/acme"

    @property
    def running(self):
        assert not (self.root / "both ran").exists()
        return [host for host in "ab" if (self.policy(host) / ".gateway").exists()]

    def start_gateway(self, policy, home, platforms=None):
        if running.is_paused(policy):
            return
        if Path(policy, ".broken").exists():
            raise Refused("the gateway ended as it started.")
        Path(policy, ".gateway").touch()
        if len(self.running) > 1:
            (self.root / "both ran").touch()

    def stop_gateway(self, policy):
        """Its last turn leaves a line, which no earlier pass can have copied."""
        if (gateway := Path(policy, ".gateway")).exists():
            for path in (self.workspace(gateway.parents[3].name) / "turns", self.root / "all turns"):
                with path.open("a") as turns:
                    turns.write("a turn\n")
            gateway.unlink()

    def deployment(self, _name):
        return Deployment(
            {
                "resources": [
                    {"type": f"x/hermes:{kind}", "urn": "", "inputs": each}
                    for kind, each in self.state.items()
                ]
            }
        )

    def up(self, *_, name="acme"):
        """What the engine does: the claim, and then the generation."""
        file, owner, urn = self.project.load(name), f"project/{name}", {"urn": f"urn:pulumi:{name}::"}
        context = with_digests(file.context)
        given = inputs.claim_inputs(make_plan(context), owner) | urn
        before = {kind: _usable(each) for kind, each in self.state.items()}
        claimed = self.state["Claim"] = given | claim.ClaimProvider().apply(given, before.get("Claim"))
        given = inputs.generation_inputs(make_plan(inputs.with_claim(context, claimed)), owner, file.values)
        given |= urn | {"secrets": {}, "machine": claimed["machine"]}
        generation.GenerationProvider().apply(_usable(given), before.get("Generation"))
        self.state["Generation"] = given
        return SimpleNamespace(outputs={}, notices=[])

    def move(self, to="b", shielded=lambda: None):
        return moving.Moving(self.project, "acme", to).run(lambda _: None, shielded)

    def snapshot(self):
        """Returns a function that puts the hosts, the stack file and the state back as they are now."""
        kept, state, text = self.root / "kept", dict(self.state), self.file.read_text()
        shutil.copytree(self.root / "a", kept, symlinks=True)

        def put_back():
            for host in "ab":
                shutil.rmtree(self.root / host)
            shutil.copytree(kept, self.root / "a", symlinks=True)
            (self.root / "b").mkdir()
            (self.root / "all turns").unlink(missing_ok=True)
            self.file.write_text(text)
            self.state = dict(state)

        return put_back


def _withdraw(policy, *_, **__):
    Path(policy, running.STAMP).unlink(missing_ok=True)


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    made, patch, idle = TwoHosts(tmp_path), monkeypatch.setattr, defaultdict(list)
    for host in "ab":
        (tmp_path / host).mkdir()
    (archive := tmp_path / "agent.pyz").write_bytes(assets.host_agent())
    monkeypatch.chdir(made.project.root)
    patch(interpreters, "_idle", idle)
    patch(stack_host.StackHost, "start", lambda site, *_: _Forked(tmp_path / site.host.address))
    patch(stack_host, "route_to", lambda host: SimpleNamespace(hostname=host.address, port=22))
    patch(machine, "_identities", lambda: [Path.home().name])
    patch(own_archive, "running_archive", lambda: archive)
    patch(own_archive, "_with_bytecode", lambda _: b"")  # which takes most of an update's time
    patch(os, "fsync", lambda _: None)
    patch(restoring, "sync", lambda _: None)

    has_service = PlanRecord.has_service
    patch(PlanRecord, "has_service", lambda plan, name: name == GATEWAY or has_service(plan, name))
    patch(running, "gateway_state", lambda policy: "active" if Path(policy, ".gateway").exists() else "")
    patch(running, "main_pid", lambda policy: str(int(Path(policy, ".gateway").exists())))
    patch(running, "reset_sandboxes", lambda *_: "")
    patch(running, "start_gateway", made.start_gateway)
    patch(running, "stop_gateway", made.stop_gateway)
    patch(control, "require_pausable", lambda _: None)
    # An update of a stack without `gateway` would stop ours, and not start it again.
    patch(running, "withdraw", wraps(running.withdraw)(_withdraw))

    patch(run, "prove", lambda *_: Report("acme", "local", "here", "2026-01-02T03:04:05+00:00"))
    for module in (claim, generation):
        patch(module, "show_progress", lambda *_: None)
        patch(module, "warn", lambda *_: None)
    patch(State, "deployment", lambda _, name: made.deployment(name))
    patch(moving, "operate", made.up)
    patch(move, "time", SimpleNamespace(monotonic=move.time.monotonic, sleep=lambda _: None))

    made.up()
    (made.policy("a") / ".gateway").touch()
    yield made
    for process in (each for processes in idle.values() for each in processes):
        connection.finish(process)
