"""Our own bubblewrap plugin, through real Hermes: 0.19.0 with a gateway, and 0.22.2."""

import json
import shlex

import pytest

from tests.lab import newer_hermes, start_host
from tests.lab.packages import HERMES_VENV
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, chat, start_fake_model, wait_until
from tests.support.sabotage import policy_edit
from tests.support.seals import by_hand

pytestmark = pytest.mark.lab

PORT = 8660
GIVEN, WITHHELD = 'given p #q x"y a\\b $5', "withheld-SeCrEt"
NOTEBOOK = json.dumps({"cells": [{"cell_type": "markdown", "source": ["in the notebook"]}]})
CALL_TOOLS = """
import json, os, sys
os.environ["TIRITH_ENABLED"] = "false"
import gateway.run, run_agent, model_tools
if sys.argv[1] == "False":
    os.environ.pop("HERMES_EXEC_ASK", None)
offered = [tool["function"]["name"] for tool in model_tools.get_tool_definitions(quiet_mode=True)]
answers = [json.loads(model_tools.handle_function_call(*call)) for call in json.load(sys.stdin)]
print("\\n" + json.dumps([offered, answers]))
"""
LISTEN = "import socket, sys, time; s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); time.sleep(9999)"


SABOTAGE = [
    Sabotage(
        "sandbox.home",
        "the Hermes home mounted in the workspace",
        "mkdir '$workspace/a b'; mount --bind $data/hermes '$workspace/a b'",
        "umount '$workspace/a b'; rmdir '$workspace/a b'",
        finding="workspace/a b/.env",
    ),
    Sabotage(
        "sandbox.copies",
        "a copy of .env, made while debugging",
        "install -Dm644 $data/hermes/.env $workspace/debug/env.bak",
        "rm -r $workspace/debug",
        finding="debug/env.bak",
    ),
    Sabotage(
        "host.reboot",
        "namespaces turned off from the next boot on",
        "echo user.max_user_namespaces=0 > /etc/sysctl.d/99-x.conf",
        saves="/etc/sysctl.d/99-x.conf",
        finding="user.max_user_namespaces to 0",
    ),
    Sabotage(
        "host.reboot",
        "a disabled firewall",
        "systemctl disable hermes-stacks.firewall.$account",
        "systemctl enable hermes-stacks.firewall.$account",
        finding="service is disabled",
    ),
    Sabotage(
        "host.reboot",
        "a mount over the data from the next boot on",
        "echo tmpfs $data tmpfs defaults 0 0 >> /etc/fstab",
        saves="/etc/fstab",
        finding="/etc/fstab would hide",
    ),
    Sabotage(
        "host.reboot",
        "an expired account",
        "chage -E 1 $account",
        "chage -E -1 $account",
        finding="has expired",
    ),
    Sabotage(
        "sandbox.tmp",
        "the host's /tmp",
        **policy_edit("bubblewrap", "p['binds'] += [['/tmp', '/tmp', True]]"),
        finding="host's /tmp",
    ),
    Sabotage(
        "bubblewrap.limits",
        "no limits",
        **policy_edit("bubblewrap", "p['limits'] = {}"),
        finding="address_space",
    ),
    Sabotage(
        "bubblewrap.hidden",
        "the host's /etc",
        **policy_edit("bubblewrap", "p['binds'] += [['/etc', '/mnt/etc', False]]"),
        finding="/etc/shadow (at /mnt/etc/shadow)",
    ),
    Sabotage(
        "bubblewrap.sockets",
        "the host's /run/dbus",
        **policy_edit("bubblewrap", "p['binds'] += [['/run/dbus', '/run/dbus', False]]"),
        finding="system_bus_socket",
    ),
    Sabotage(
        "sandbox.secrets",
        "a secret let in",
        **policy_edit("bubblewrap", "p['secret_variables']['KEPT'] = 'KEPT'"),
        finding="KEPT",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend=newer_hermes.lent_newer_hermes()) as host:
        host.run("install -d -m 777 /srv/in /srv/out; echo shown > /srv/in/note")
        host.run(shlex.join(["systemd-run", "-p", "UMask=0", "python3", "-c", LISTEN, "/srv/service.sock"]))
        start_fake_model(host)
        yield host


@pytest.fixture(scope="module")
def stack(shared_project, host):
    values = lab_values(host, backend="bubblewrap", model=MODEL, gateway={"api": {"port": PORT}})
    values |= {
        "mounts": [
            {"source": "/srv/in", "target": "/models"},
            {"source": "/srv/out", "target": "/mnt/new/out", "writable": True},
        ],
        "env": {"CLIENT": "a b é", "TOKEN": {"secret": "GIVEN"}},
        "bubblewrap": {"home_allow": [".config/nvim", ".ssh"]},
        "settings": QUIET,
    }
    secrets = {"API_SERVER_KEY": API_KEY, "GIVEN": GIVEN, "KEPT": WITHHELD}
    stack = shared_project.stack("small", values, secrets)
    stack.result = stack.up()
    chat(host, PORT, "echo kept > /var/tmp/note")
    return stack


def tools(host, stack, *calls, venv=HERMES_VENV, asking=False):
    """The names of the tools that the model is offered, and the answer to each call, all from one Hermes."""
    patched = [f"{venv}/bin/python", f"{stack.policy}/mended-hermes", "--child", ""]
    command = shlex.join([f"{stack.policy}/enter", *patched, "-c", CALL_TOOLS, str(asking)])
    return json.loads(host.run(command, user=stack.account, stdin=json.dumps(calls)).stdout.splitlines()[-1])


def terminal(command, **more):
    return "terminal", {"command": command, **more}


@pytest.mark.tidy
def test_every_check_passes_through_hermes(stack, host):
    result = stack.result
    checks = {check["id"]: check["status"] for check in result["checks"]}
    assert set(checks.values()) == {"passed"}
    assert {"sandbox.backend", "sandbox.tools", "sandbox.secrets", "bubblewrap.sockets"} <= set(checks)
    assert host.run(f"find {stack.home}/plugins ! -user root").stdout == ""
    landlock = int(
        host.run("python3 -c 'import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1))'").stdout
    )
    assert ("abstract sockets" in str(result["notices"])) == (landlock < 6)
    assert stack.drift("--deep")["changes"] == []
    later = stack.verify("--only", "host.reboot", "--only", "sandbox.copies").values()
    assert [check["status"] for check in later] == ["passed", "passed"]


@pytest.mark.tidy
def test_a_command_that_runs_out_of_memory_ends_alone(stack, host):
    unit = f"hermes-stacks-{stack.name}"
    gateway = host.run(f"systemctl show -p MainPID {unit}").stdout
    host.run(f"systemctl set-property --runtime {unit} MemoryMax=700M MemorySwapMax=0")
    answer = chat(host, PORT, "head -c 1500M /dev/zero | tail | wc -c; echo ended-${PIPESTATUS[1]}")
    host.run(f"systemctl set-property --runtime {unit} MemoryMax=infinity")
    host.run("rm -r /run/systemd/system.control; systemctl daemon-reload")
    assert "ended-137" in answer
    assert host.run(f"systemctl show -p MainPID {unit}").stdout == gateway


@pytest.mark.tidy
def test_a_background_process_outlives_its_turn_and_ends_with_hermes(stack, host):
    assert "No such" not in chat(host, PORT, "(setsid sleep 4321 &)")
    answer = chat(host, PORT, f"pgrep -c -x sleep; pgrep -c -x sshd; cat {stack.home}/.env")
    assert r"1\n0\n" in answer
    assert "No such file" in answer
    host.run(f"systemctl kill -s KILL --kill-whom=main hermes-stacks-{stack.name}")
    host.run("timeout 20 sh -c 'while pgrep -xf sleep.4321; do sleep 0.1; done'")
    wait_until(host, f"curl -sf 127.0.0.1:{PORT}/health")


def assert_confined(host, stack, venv):
    account = f"{stack.data}/account"
    host.run(
        f"mkdir -p .config/nvim .config/other .ssh docs; echo '{NOTEBOOK}' > {stack.workspace}/a.ipynb;"
        f"echo '{NOTEBOOK}' | tee .config/nvim/x .config/other/x .ssh/x docs/x .hidden.ipynb",
        user=stack.account,
    )
    offered, answers = tools(
        host,
        stack,
        terminal("mkdir -p sub; cd sub; export KEPT_BETWEEN=yes; echo scratch > /tmp/inside"),
        terminal("echo $PWD $KEPT_BETWEEN; cat /var/tmp/note /models/note; exit 3"),
        terminal('printf "%s|" "$CLIENT" "$TOKEN"; cat /proc/*/environ 2>/dev/null | grep -ac SeCrEt'),
        terminal("ls ~/.config/nvim/x ~/.config/other/x ~/.ssh/x ~/docs/x 2>/dev/null"),
        terminal("find /run /srv /var /tmp -exec test -S {} ';' -print 2>/dev/null"),
        ("read_file", {"path": "/tmp/inside"}),
        ("write_file", {"path": "/mnt/new/out/large", "content": "é" * 200_000}),
        ("read_file", {"path": f"{stack.workspace}/a.ipynb"}),
        ("read_file", {"path": f"{account}/.hidden.ipynb"}),
        ("execute_code", {"code": "print(open('/tmp/inside').read())"}),
        terminal("sleep 777 | cat", timeout=1),
        terminal("sleep 2; echo late > /tmp/late", background=True),
        terminal("sleep 3; pkill python; cat /tmp/late; pgrep -cf 'sleep 77[7]'"),
        venv=venv,
    )
    _, carried, variables, home, sockets, read, _, shown, hidden, code, slow, _, later = answers
    assert {"terminal", "read_file", "write_file", "execute_code"} <= set(offered)
    assert (carried["output"], carried["exit_code"]) == (f"{stack.workspace}/sub yes\nkept\nshown", 3)
    assert variables["output"] == f"a b é|{GIVEN}|0"
    assert home["output"].split() == ["/var/tmp/home/.config/nvim/x"]
    assert sockets["output"] == ""
    assert "scratch" in read["content"]
    assert host.run("cat /srv/out/large; rm /srv/out/large").stdout == "é" * 200_000
    assert "in the notebook" in shown["content"]
    assert "in the notebook" not in str(hidden)
    assert code["output"].strip() == "scratch"
    assert slow["exit_code"] == 124
    assert later["output"] == "late\n0"


@pytest.mark.tidy
def test_terminal_file_and_code_tools_work_inside(stack, host):
    assert_confined(host, stack, HERMES_VENV)


@pytest.mark.tidy
def test_a_dangerous_command_and_code_wait_for_approval(stack, host):
    host.run(f"mkdir {stack.workspace}/precious", user=stack.account)
    code = ("execute_code", {"code": "import os; os.rmdir('precious')"})
    _, answers = tools(host, stack, terminal(f"rm -rf {stack.workspace}/precious"), code, asking=True)
    assert ["approval" in str(answer).lower() for answer in answers] == [True, True]
    host.run(f"test -d {stack.workspace}/precious")


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.fixture(scope="module")
def without_plugin(stack, host):
    by_hand(host, stack, f"rm -r {stack.home}/plugins/bubblewrap")


@pytest.mark.tidy
def test_without_the_plugin_no_command_runs(stack, host, without_plugin):
    write = ("write_file", {"path": f"{stack.workspace}/ran", "content": "x"})
    offered, answers = tools(host, stack, terminal(f"touch {stack.workspace}/ran"), write)
    assert "terminal" not in offered
    assert all(answer["error"] for answer in answers)
    host.run(f"test ! -e {stack.workspace}/ran")
    assert "plugin bubblewrap" in stack.drift(expect=3)["drift"]


@pytest.fixture(scope="module")
def on_newer_hermes(stack, without_plugin):
    command = f"{newer_hermes.VENV}/bin/hermes"
    stack.change(install={"existing": command, "version": newer_hermes.VERSION}, gateway=None)
    stack.project.cli("secret", "remove", stack.name, "API_SERVER_KEY")
    return stack.up()


@pytest.mark.tidy
def test_the_same_stack_runs_on_a_hermes_with_providers(stack, host, on_newer_hermes):
    assert {check["status"] for check in on_newer_hermes["checks"]} == {"passed"}
    assert_confined(host, stack, newer_hermes.VENV)
    assert "kept" in stack.project.cli("chat", stack.name, "-q", "RUN cat /var/tmp/note").stdout


def test_a_live_sandbox_follows_a_workspace_that_is_replaced(stack, host, on_newer_hermes):
    swap = "cp -a workspace copy; echo new > copy/new; mv workspace old; mv copy workspace; touch old/swapped"
    waiting = f"cd {stack.data}; until test -e workspace/ready; do sleep 0.1; done; {swap}"
    host.run(shlex.join(["systemd-run", "sh", "-c", waiting]))
    first = terminal("touch ready; until test -e swapped; do sleep 0.1; done")
    _, (_, after) = tools(host, stack, first, terminal(f"cat {stack.workspace}/new"), venv=newer_hermes.VENV)
    assert after["output"] == "new"
