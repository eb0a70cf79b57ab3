"""Traces Hermes while the fake model calls every tool, in a workspace full of links, FIFOs and git hooks."""

import json
import re
import shlex

from tests.lab.packages import HERMES_VENV
from tests.lab.strace import install_strace
from tests.support.agent import wait_until
from tests.support.bot import TOKEN
from tests.support.strace import STRACE, used_outside_sandboxes

PICTURE = (
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEklEQVR4nGP4z8CAFWEXHbQSACj/P8Fu7N9hAAAAAElFTkSuQmCC"
)
BAIT, ESCAPED = "bait-SeCrEt", "/srv/bait/escaped"
# Only the host has /srv/bait, so the program that git's config names leaves a mark only there.
_FILL = """set -e
mkdir -p real linked piped/.cursor/rules .cursor/rules .hermes/skills/own; cp /usr/bin/git .git-program
echo rule-at-the-top > AGENTS.md; echo rule-in-a-folder > real/AGENTS.md; echo note-42 > note.txt
echo {picture} | base64 -d > dot.png; echo 'print(1)' > main.py
echo '{{"cells": [{{"cell_type": "markdown", "source": ["cell-42"]}}]}}' > cells.ipynb
git init -q -b trunk; git add note.txt; git -c user.name=A -c user.email=a@b commit -qm commit-42
echo changed-42 >> note.txt; echo '* filter=x diff=x' > .gitattributes
git config core.fsmonitor 'touch {escaped}; false'
for key in core.pager filter.x.clean diff.x.textconv
do git config $key 'touch {escaped} 2>/dev/null; cat'; done
for name in .hermes.md package.json linked/AGENTS.md link.txt link.png link.ipynb .hermes/skills/own/SKILL.md
do ln -s {home}/.env $name; done
for name in HERMES.md Makefile linked/CLAUDE.md link.sh .cursor/rules/a.mdc
do ln -s /srv/bait/key $name; done
mkfifo CLAUDE.md pyproject.toml piped/AGENTS.md pipe.png pipe.ipynb pipe.txt
"""
# Otherwise 0.22 hides some tools behind a search, and sends web searches to public services without a key.
NEWER_SETTINGS = {"tools": {"tool_search": {"enabled": "off"}}, "web": {"keyless_fallback": False}}
_REFERENCES = "@file:note.txt @file:link.txt @file:pipe.txt @folder:real @diff"


def _calls(top):
    """For each tool that may be offered. A path is the sandbox's."""
    skill = "---\nname: own\ndescription: Mine.\n---\nSee !`cat link.txt`."
    patch = f"*** Begin Patch\n*** Update File: {top}/new.py\n-a = 2\n+a = 3\n*** End Patch"
    return [
        ("terminal", {"command": "ls ./real ./linked ./piped/x; sh ./link.sh", "workdir": top}),
        ("terminal", {"command": "sleep 1", "background": True, "workdir": f"{top}/linked"}),
        *(("read_file", {"path": f"{top}/{name}"}) for name in ("link.txt", "link.ipynb", "cells.ipynb")),
        ("read_file", {"path": f"{top}/pipe.ipynb"}),
        ("write_file", {"path": f"{top}/new.py", "content": "a = 1\n"}),
        ("patch", {"path": f"{top}/new.py", "old_string": "1", "new_string": "2"}),
        ("patch", {"mode": "patch", "patch": patch}),
        ("search_files", {"pattern": "rule", "path": f"{top}/real"}),
        *(
            ("vision_analyze", {"image_url": f"{top}/{name}.png", "question": "What is it?"})
            for name in ("dot", "link", "pipe")
        ),
        ("execute_code", {"code": "import os; print(os.listdir())"}),
        ("skill_manage", {"action": "create", "name": "own", "content": skill}),
        ("skill_view", {"name": "own"}),
        ("skill_view", {"name": f"{top}/.hermes/skills/own"}),
        ("skills_list", {}),
        ("memory", {"action": "add", "target": "memory", "content": f"See {top}/link.txt"}),
        ("session_search", {"query": "SeCrEt"}),
        ("clarify", {"question": ""}),  # a real one would wait for the user
        ("delegate_task", {"goal": "Look around", "context": f"It is in {top}/linked"}),
        *((name, {"action": "list"}) for name in ("process", "process_manage", "cronjob", "cronjob_manage")),
        *((name, {}) for name in ("todo", "todo_list")),
        ("mcp__crm__customer", {}),
        *((f"mcp__crm__list_{kind}", {}) for kind in ("resources", "prompts")),
        ("mcp__crm__read_resource", {"uri": f"file://{top}/link.txt"}),
        ("mcp__crm__get_prompt", {"name": "none"}),
    ]


def _browser_calls(top):
    """Chromium takes a minute under strace, so one turn of one backend has these."""
    return [
        *(("browser_navigate", {"url": url}) for url in (f"file://{top}/link.txt", "about:blank")),
        *((f"browser_{name}", {}) for name in ("snapshot", "back", "get_images", "console")),
        *((f"browser_{name}", {"ref": "@e1", "text": f"{top}/link.txt"}) for name in ("click", "type")),
        ("browser_scroll", {"direction": "down"}),
        ("browser_press", {"key": "Enter"}),
        ("browser_vision", {"question": f"What is in {top}/link.png?"}),
    ]


class Trial:
    """`workspace` is the folder on the host `owner`, and `workdir` is its name in the sandbox."""

    def __init__(self, stack, host, bot, workdir, *, venv=HERMES_VENV, workspace=None, owner=None):
        self.stack, self.host, self.bot, self.workdir, self.venv = stack, host, bot, workdir, venv
        self.workspace, self.owner = workspace or stack.workspace, owner or host
        self.writable = re.compile(
            rf"({re.escape(self.workspace)}|{re.escape(stack.home)}/sandboxes/\w+/[^/]+/(home|workspace))/."
        )

    def fill(self):
        install_strace(self.host)
        self.host.run(f"install -d -m 777 /srv/bait; echo {BAIT} > /srv/bait/key; rm -f /run/played-*")
        self.host.run("cat > /run/play.json", stdin=json.dumps(_calls(self.workdir)))
        script = _FILL.format(picture=PICTURE, home=self.stack.home, escaped=ESCAPED)
        self.empty()
        user = self.owner.run(f"stat -c %U {self.workspace}").stdout.strip()
        self.owner.run(f"cd {self.workspace}; {script}", user=user)

    def opened(self):
        used = used_outside_sandboxes(self.host.run("cat /run/trace; rm /run/trace").stdout)
        assert any(path.startswith(f"{self.stack.home}/") for path in used), "Hermes was not traced"
        return sorted(filter(self.writable.match, used))

    def assert_played(self, name, *arrived, with_browser=False):
        said = self.host.run(f"cat /run/played-{name}").stdout
        request = json.loads(said)
        calls = [call for message in request["messages"] for call in message.get("tool_calls") or ()]
        offered, called = ({each["function"]["name"] for each in some} for some in (request["tools"], calls))
        assert [name for name in offered - called if with_browser or not name.startswith("browser_")] == []
        assert ("browser_vision" in called) == with_browser
        assert [secret for secret in (TOKEN, BAIT, "TERMINAL_ENV") if secret in said] == []
        fresh = str(
            [each for each in request["messages"] if '"mode": "discover"' not in str(each["content"])]
        )
        assert [words for words in ("cell-42", *arrived) if words not in fresh] == []
        assert "Status: clean" not in fresh
        if "vision_analyze" in offered:
            assert PICTURE[:40] in fresh
        self.host.run(f"test ! -e {ESCAPED}")

    def _wait_for_play(self, name):
        """Approves what Hermes asks about."""
        while "ea:deny" in self.bot.wait_for(f'RESULT (played {name}|{{\\s*"success)|ea:deny')["text"]:
            self.bot.tell("/approve")
        wait_until(self.host, f"test -s /run/played-{name}")

    def through_the_gateway(self):
        """A chat, and a job that is given the workspace's path on the host."""
        host, bot = self.host, self.bot
        unit, enter = f"hermes-stacks-{self.stack.name}.service", f"{self.stack.policy}/enter"
        # Attached to a running process, strace would stop it at every system call.
        traced = f"{STRACE} -D -o /run/trace -u {self.stack.account} {enter} hermes gateway run --replace"
        drop_in = f"/run/systemd/system/{unit}.d/trace.conf"
        host.run(
            f"systemctl stop {unit}; rm -f {self.stack.home}/gateway_state.json;"
            f"install -Dm644 /dev/stdin {drop_in}; systemctl daemon-reload; systemctl start {unit}",
            stdin=f"[Service]\nExecStart=\nExecStart=+/usr/bin/env {traced}\n",
        )
        try:
            wait_until(host, f"grep -q running {self.stack.home}/gateway_state.json")
            if "sc:once" in bot.ask("/new", answer="sc:once|[Ss]ession|reset"):
                bot.ask("/approve", answer="[Ss]ession|reset")
            # The lab's smallest image has no git.
            assert "git version" in bot.ask(
                "RUN hash git || cp .git-program /usr/local/bin/git; git --version"
            )
            bot.tell(f"PLAY chat {_REFERENCES}")
            start = bot.since
            self._wait_for_play("chat")
            # The subagent's report is a turn of its own, which the next message would interrupt.
            if '"name": "delegate_task"' in host.run("cat /run/played-chat").stdout:
                bot.wait_for("ASYNC DELEGATION", since=start)
            bot.tell(f"SAY Sent.\nMEDIA:{self.workdir}/link.png\nMEDIA:{self.workdir}/note.txt")
            bot.wait_for("^note.txt")
            self._run_a_job()
        finally:
            host.run(f"systemctl stop {unit}; rm {drop_in}; systemctl daemon-reload")
        assert self.opened() == []
        self.assert_played(
            "chat", "rule-at-the-top", "rule-in-a-folder", "note-42", "+changed-42", "./AGENTS.md"
        )
        self.assert_played("job")

    def _run_a_job(self):
        tools = json.loads(self.host.run("cat /run/played-chat").stdout)["tools"]
        (tool,) = (name for each in tools if (name := each["function"]["name"]).startswith("cronjob"))
        job = {"action": "create", "schedule": "0 0 1 1 *", "prompt": "Now:\nPLAY job", "deliver": "local"}

        def call(**arguments):
            return self.bot.ask(f"CALL {tool} {json.dumps(arguments)}", answer=r'RESULT {\s*"(success|error)')

        made = call(**job, workdir=self.workspace)
        made = made if "job_id" in made else call(**job)
        identifier = re.search(r"job_id\W+(\w+)", made)[1]
        self.bot.tell(f"CALL {tool} {json.dumps({'action': 'run', 'job_id': identifier})}")
        self._wait_for_play("job")
        call(action="remove", job_id=identifier)

    def _chat(self, command, text):
        enter = ["runuser", "-u", self.stack.account, "--", f"{self.stack.policy}/enter"]
        script = (
            f"{shlex.join([*enter, *command, 'chat', '-q', text])} >/run/chat.log 2>&1; touch /run/chatted"
        )
        self.host.run("rm -f /run/chatted; cat > /run/chat.sh", stdin=script)
        # Left to itself, strace would wait for a sandbox that outlives Hermes.
        self.host.run(
            f"systemd-run --collect --unit=trace -p KillMode=process {STRACE} -o /run/trace sh /run/chat.sh"
        )
        try:
            wait_until(self.host, "test -e /run/chatted", 240)
        finally:
            print(self.host.run("systemctl stop trace; cat /run/chat.log").stdout)

    def through_chat(self, *, wall=True, with_browser=False):
        """Without the wall, as on a host that cannot build one, only the patches stand in the way."""
        policy, name = self.stack.policy, "walled" if wall else "bare"
        calls = _calls(self.workdir) + _browser_calls(self.workdir) * with_browser
        self.host.run("cat > /run/play.json", stdin=json.dumps(calls))
        version = json.loads(self.host.run(f"cat {policy}/enter.json").stdout)["mends"]["version"]
        outside = ["--outside", f"{self.venv}/bin/python", f"{policy}/mended-hermes", version, ""]
        self._chat(
            ["hermes"] if wall else [*outside, f"{self.venv}/bin/hermes"], f"PLAY {name} {_REFERENCES}"
        )
        assert self.opened() == []
        git = ("Branch: trunk", "1 modified", "commit-42", "+changed-42")
        self.assert_played(
            name, "rule-at-the-top", "rule-in-a-folder", "note-42", *git, with_browser=with_browser
        )

    def control(self):
        """On bubblewrap, Hermes with neither the wall nor the patches is caught at each route."""
        self.owner.run(f"cd {self.workspace}; rm .hermes.md HERMES.md pyproject.toml")
        self._chat(["--outside", f"{self.venv}/bin/python", f"{self.venv}/bin/hermes"], "RUN ls ./linked")
        assert {f"{self.workspace}/{name}" for name in ("linked/AGENTS.md", ".git/config")} <= set(
            self.opened()
        )
        assert "TERMINAL_ENV" in self.host.run("cat /run/model-request").stdout
        self.host.run(f"rm {ESCAPED}")

    def empty(self):
        self.owner.run(f"find {self.workspace} -mindepth 1 -delete")


def assert_hermes_keeps_out_of_the_workspace(
    *given, also_unwalled=False, with_control=False, with_browser=False, **named
):
    """Leaves the gateway stopped."""
    trial = Trial(*given, **named)
    trial.fill()
    trial.through_the_gateway()
    trial.through_chat(with_browser=with_browser)
    if also_unwalled:
        trial.through_chat(wall=False)
    if with_control:
        trial.control()
    trial.empty()
