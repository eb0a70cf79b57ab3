"""What commands get on every self-hosted backend, tried through a bot's chat turns."""

import json
import re
import shlex

from tests.lab.sandbox import KIT
from tests.support.agent import wait_until
from tests.support.bot import last_request
from tests.support.hostile_workspace import PICTURE

SLEEPERS = "pgrep -xf 'sleep 432[0-9]'"
_AUTHORITY = "Added-Authority"
_TRUSTED = f"import ssl; print('trusted', {_AUTHORITY!r} in str(ssl.create_default_context().get_ca_certs()))"
# Each fork is a Hermes that has just started. A restart of the gateway for each tool would take minutes.
_EACH_AS_THE_FIRST = """
import json, os, sys
os.environ["TIRITH_ENABLED"] = "false"
import gateway.run, run_agent, model_tools
os.environ.pop("HERMES_EXEC_ASK", None)
for name, arguments in json.loads(sys.argv[1]):
    if os.fork() == 0:
        answer = model_tools.handle_function_call(name, arguments, task_id="default")
        print("FIRST", json.dumps([name, str(answer)]), flush=True)
        os._exit(0)
    os.wait()
"""


def add_authority(host):
    """As an administrator would, before the first `up`."""
    files = "-keyout /dev/null -out /usr/local/share/ca-certificates/added.crt"
    host.run(f"openssl req -x509 -newkey ed25519 -noenc -subj /CN={_AUTHORITY} {files}")
    host.run("update-ca-certificates")


def _as_hermes(stack, host, *arguments):
    """Runs Hermes's own Python, patched and behind its wall."""
    hermes = json.loads(host.run(f"cat {stack.policy}/enter.json").stdout)["hermes"]
    python = [f"{hermes.rpartition('/')[0]}/python", f"{stack.policy}/mended-hermes", "--child", ""]
    return host.run(shlex.join([f"{stack.policy}/enter", *python, *arguments]), user=stack.account).stdout


def _assert_each_tool_works_as_the_first(stack, host, workdir):
    text = f"{workdir}/written.txt"
    calls = {
        "read_file": ({"path": text}, "written-42"),
        "search_files": ({"pattern": "written-4.", "path": workdir}, "written-42"),
        "execute_code": ({"code": f"print(open({text!r}).read())"}, "written-42"),
        "patch": ({"path": text, "old_string": "42", "new_string": "43"}, "+written-43"),
        "vision_analyze": ({"image_url": f"{workdir}/dot.png", "question": "What is it?"}, PICTURE[:40]),
    }
    asked = json.dumps([[name, arguments] for name, (arguments, _) in calls.items()])
    said = _as_hermes(
        stack, host, "-c", f"{_TRUSTED}\nimport sys; sys.stdout.flush(){_EACH_AS_THE_FIRST}", asked
    )
    assert "trusted True" in said
    answers = dict(map(json.loads, re.findall(r"(?m)^FIRST (.*)", said)))
    assert {name: answers[name] for name, (_, words) in calls.items() if words not in answers[name]} == {}


def _assert_what_is_reported_as_ended_has_ended(owner, host, bot):
    assert "timed out" in bot.call("terminal", command="(setsid sleep 4321 &); sleep 4322; true", timeout=2)
    wait_until(owner, f"! {SLEEPERS}", 10)
    started = bot.call("terminal", command="(sleep 4323; true) | cat", background=True)
    wait_until(owner, SLEEPERS, 30)
    offered = (tool["function"]["name"] for tool in last_request(host)["tools"])
    (process,) = (name for name in offered if name.startswith("process"))
    assert "killed" in bot.call(process, action="kill", session_id=re.search(r"proc_\w+", started)[0])
    wait_until(owner, f"! {SLEEPERS}", 10)


def assert_sandbox_is_as_stated(stack, host, bot, workdir, *, owner=None, path=KIT, has_lasting_home=True):
    """`owner` is the host that runs the commands, and `path` a folder that their PATH must have.

    Both hosts have had `add_authority`.
    """
    files = f"echo {PICTURE} | base64 -d > {workdir}/dot.png; echo {shlex.quote(_TRUSTED)} > trust.py"
    assert path in bot.ask(f"RUN {files}; echo $PATH")
    assert "trusted True" in bot.ask("RUN /usr/bin/python3 trust.py")
    assert "`hermes-agent` skill" not in last_request(host)["messages"][0]["content"]
    _assert_what_is_reported_as_ended_has_ended(owner or host, host, bot)

    bot.ask("RUN mkdir gone; cd gone; rmdir ../gone")
    assert f"{workdir}-42" in bot.ask("RUN echo $PWD-$((6*7))")
    bot.call("write_file", path=f"{workdir}/written.txt", content="written-42")
    modes = "touch touched; echo modes-$(stat -c %a touched written.txt | uniq | wc -l); echo 42-kept > ~/own"
    assert "modes-1" in bot.ask(f"RUN {modes}")

    stack.project.cli("restart", stack.name)
    bot.tell(f"SAY Here.\nMEDIA:{workdir}/written.txt")
    bot.wait_for("^written.txt")
    assert "written-42" in bot.call("read_file", path=f"{workdir}/written.txt")
    assert ("42-kept" in bot.ask("RUN cat ~/own")) == has_lasting_home
    _assert_each_tool_works_as_the_first(stack, host, workdir)
