"""What commands get on every self-hosted backend, tried through a bot's chat turns."""

import re

from tests.lab.sandbox import KIT
from tests.support.agent import wait_until
from tests.support.bot import last_request

SLEEPERS = "pgrep -xf 'sleep 432[0-9]'"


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
    """`owner` is the host that runs the commands, and `path` a folder that their PATH must have."""
    assert path in bot.ask("RUN echo $PATH")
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
