"""`chat`, with the real Hermes and the fake model, through a login that prints."""

import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest

from tests.lab import start_host
from tests.lab.wheels import own_wheelhouse
from tests.support import Project, lab_values
from tests.support.agent import MODEL, start_fake_model
from tests.support.project import COMMAND, checked

pytestmark = pytest.mark.lab

TEXT = '--yolo $(id) `id` "it\'s" {{ 7*7 }} é\nsecond line'
OFFLINE = {"security": {"tirith_enabled": False}}  # it would download a scanner
ON_THE_HOST = "cd /root/project && /opt/tool/bin/hermes-stacks chat agent"
INSTALL_THE_TOOL = """set -e
/mnt/uv venv -q /opt/tool; /mnt/uv pip install -q -p /opt/tool --no-index -f /mnt/wheels /mnt/source
mkdir -p /root/project/stacks; cd /root/project; printf 'name: project\\nstackConfigDir: stacks' > Pulumi.yaml
cat > stacks/Pulumi.agent.yaml; rm /usr/bin/sudo
"""


@pytest.fixture(scope="module")
def host():
    lent = {"/mnt/source": Path(__file__).parents[2], "/mnt/uv": Path(shutil.which("uv"))}
    with start_host(prepared=True, lend=lent | {"/mnt/wheels": own_wheelhouse()}) as started:
        start_fake_model(started)
        started.run("echo 'printf Welcome; printf Careful >&2' > .bashrc", user="admin")
        yield started


@pytest.fixture(scope="module")
def described(shared_project, host):
    values = lab_values(host, backend="local", settings=OFFLINE, approvals={"timeout": "1s"})
    return shared_project.stack("agent", values)


def ask(stack, text, **options):
    return stack.project.cli("chat", stack.name, "-q", text, **options)


def converse(host, command, **options):
    """One turn on a real terminal, which is resized on the way. Ctrl-C ends it."""
    hermes = "$(pgrep -u hermes-agent -f 'bin/hermes chat')"
    options["env"] = options.get("env", {}) | {"TERM": "xterm"}
    with pexpect.spawn(command[0], command[1:], dimensions=(30, 100), timeout=90, **options) as terminal:
        terminal.expect("Welcome to Hermes")
        terminal.expect_exact("\x1b[?2004h")  # its prompt has taken the terminal
        devices = f"readlink /proc/{hermes}/fd/* | grep /dev/pts | sort -u"
        (its_own,) = host.run(devices).stdout.split()
        controlling, administrators = host.run(
            f"ps -o tty= -p {hermes}; ps -o tty= -C runuser"
        ).stdout.split()
        assert its_own == f"/dev/{controlling}" != f"/dev/{administrators}"
        assert host.run(f"stty -F {its_own} size").stdout == "30 100\n"
        terminal.setwinsize(40, 120)
        host.run(f"timeout 20 sh -c 'until stty -F {its_own} size | grep \"40 120\"; do sleep 0.1; done'")
        terminal.send("RUN echo $((6*7))x$(id -un)")
        terminal.expect("-un")
        terminal.send("\r")
        terminal.expect("42xhermes-agent")
        terminal.expect(pexpect.TIMEOUT, timeout=2)
        terminal.sendintr()
        # The first may only end the turn. One more while Hermes is ending would make its status 130.
        while terminal.expect([pexpect.EOF, pexpect.TIMEOUT], timeout=20):
            terminal.sendintr()
        terminal.wait()
        return terminal.exitstatus


def test_bad_input_contacts_no_host(project):
    project.stack("agent", {"host": "nowhere.invalid", "backend": "local"})
    assert "-q TEXT" in project.cli("chat", "agent", expect=2).stderr
    assert "is empty" in project.cli("chat", "agent", "-q", " ", expect=2).stderr


def test_its_advice_leads_from_nothing_to_a_model(described):
    stack = described
    assert "is not up on" in ask(stack, "hello", expect=1).stderr
    stack.up()
    advice = ask(stack, "hello", expect=2).stderr
    assert "under `config:` in stacks/Pulumi.agent.yaml" in advice
    _, line, _, *commands, _ = advice.splitlines()
    stack.file.write_text(stack.file.read_text().replace("config:\n", f"config:\n{line}\n"))
    store, up = map(shlex.split, commands)
    stack.project.cli(*store[1:], stdin="not-a-key")
    assert "is in the stack file, but not yet on" in ask(stack, "hello", expect=1).stderr
    stack.change(model=MODEL)  # the lab reaches no other
    stack.project.cli(*up[1:])


@pytest.fixture(scope="module")
def stack(described):
    described.change(model=MODEL)
    described.up()
    return described


@pytest.mark.tidy
def test_text_stays_text_and_needs_no_engine_state_or_key(stack, tmp_path):
    bare = Project(tmp_path / "project", PATH="/usr/bin:/bin")
    shutil.copy(stack.file, bare.root / "stacks")
    assert bare.cli("chat", "agent", f"--query={TEXT}\x1b[2J").stdout == f"RESULT {TEXT}\n"


@pytest.mark.tidy
def test_the_question_is_in_no_process_and_leaving_ends_the_turn(stack, host):
    command = [COMMAND, "chat", "agent", "-q", "RUN sleep $((300+21)) # private words"]
    run = subprocess.Popen(command, cwd=stack.project.root, env=stack.project.environment)
    host.run("timeout 90 sh -c 'until pgrep -xf \"sleep 321\"; do sleep 0.2; done'")
    # Hermes itself puts a command into its shell's arguments, but not the word before it.
    assert "RUN sleep" not in host.run("ps -eww -o args").stdout
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 130
    host.run("timeout 60 sh -c 'while pgrep -u hermes-agent \"python|sleep\"; do sleep 0.2; done'")


@pytest.mark.tidy
def test_one_question_approves_nothing(stack, host):
    host.run(f"mkdir {stack.workspace}/kept", user=stack.account)
    assert "BLOCKED" in ask(stack, "-", stdin=f"RUN rm -rf {stack.workspace}/kept").stdout
    host.run(f"test -d {stack.workspace}/kept")


@pytest.mark.tidy
def test_a_failed_turn_fails(stack):
    failed = ask(stack, "FAIL", expect=1)
    assert failed.stdout == ""
    assert "401" in failed.stderr


@pytest.mark.tidy
def test_a_terminal_over_ssh(stack, host):
    project = stack.project
    assert converse(host, [COMMAND, "chat", "agent"], cwd=project.root, env=project.environment) == 0


def test_on_the_host_itself_as_root_without_sudo(stack, host):
    host.run(
        INSTALL_THE_TOOL,
        stdin=stack.file.read_text().replace(host.name, "local\n  hermes:account: {mode: dedicated}"),
    )
    assert "Log in as root" in ask(stack, "hello", expect=1).stderr
    as_root = ["/usr/bin/ssh", "-tt", f"root@{host.name}"]
    assert converse(host, [*as_root, ON_THE_HOST]) == 0
    host.run(f"sed -i '1a raise SystemExit(7)' {lab_values(host)['install']['existing']}")
    checked(subprocess.run([*as_root, ON_THE_HOST], capture_output=True, text=True, input=""), 7)


def test_your_own_account_may_have_chosen_its_model(shared_project, host):
    values = lab_values(host, backend="local", settings=OFFLINE, account={"mode": "current"})
    own = shared_project.stack("own", values)
    own.up()
    chosen = f"model: {{provider: custom, default: fake, base_url: '{MODEL['base_url']}'}}"
    host.run("cat >> .hermes/profiles/own/config.yaml", user="admin", stdin=chosen)
    assert '"admin"' in ask(own, "RUN id -un").stdout
    host.run("sed -i 's,bin/hermes,bin/gone,g' .config/hermes-stacks/own/current/record.json", user="admin")
    assert "There is no Hermes on" in ask(own, "hello", expect=1).stderr
    host.run("rm .config/hermes-stacks/own/proven", user="admin")
    assert "is not proven" in ask(own, "hello", expect=1).stderr
