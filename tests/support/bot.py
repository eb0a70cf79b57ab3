"""An agent with a persona and a skill, and a user who talks to it on Telegram."""

import base64
import hashlib
import json
import re
import time

from tests.lab.packages import HERMES_VENV
from tests.lab.wheels import extra_wheels
from tests.support.agent import start_fake
from tests.support.terminal import assert_shell_is_in_the_live_sandbox

USER, TOKEN = 1234, "123456:bot-SeCrEt-0123456789abcdefghijklmnop"
# Without `fallback_ips`, Hermes would look Telegram's up. It uses them only for Telegram's own host name.
TELEGRAM = {
    "extra": {
        "base_url": "http://127.0.0.1:9001/bot",
        "base_file_url": "http://127.0.0.1:9001/file/bot",
        "fallback_ips": ["192.88.99.1"],
    }
}
LOGIN = '{\n  "token": "file-SeCrEt"\n}'
SECRETS = {"TELEGRAM_BOT_TOKEN": TOKEN, "CRM_LOGIN": LOGIN, "CRM_KEY": "crm-SeCrEt"}
AGENT = {
    "soul": "agents/SOUL.md",
    "skills": ["skills/crm"],
    "credential_files": {"crm.json": {"secret": "CRM_LOGIN"}},
}
SKILL = """---
name: crm
description: Looks up customers.
required_credential_files: [crm.json]
---
Run ${HERMES_SKILL_DIR}/look.sh now
"""
_CRM_SERVER = """
import os, time
try:
    from mcp.server.fastmcp import FastMCP as Server
except ImportError:
    from mcp.server.mcpserver import MCPServer as Server
time.sleep(2)  # longer than `chat` waits by itself
server = Server("crm")
server.tool(name="customer")(lambda: f"Ada, with a key of {len(os.environ['KEY'])}")
server.run()
"""


def write_agent(project, host):
    files = {
        "agents/SOUL.md": "\ufeffYou are Ada's clerk.\r\nYou cost ${HOME} {{ 7 }}.\r\n",
        "skills/crm/SKILL.md": SKILL,
        "skills/crm/look.sh": "#!/bin/sh\r\necho looked-$((6*7))\r\n",
        "skills/crm/.env": "LEFT=behind",
        "jobs/sync.sh": "echo synced\r\n",
    }
    for name, text in files.items():
        (path := project.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, newline="")
    (project.root / "skills/crm/look.sh").chmod(0o755)
    host.run("cat > /usr/local/lib/crm.py", stdin=_CRM_SERVER)


def crm_server(python):
    return {"command": python, "args": ["/usr/local/lib/crm.py"], "env": {"KEY": {"secret": "CRM_KEY"}}}


def lent_wheels():
    return {"/mnt/lab/extras": extra_wheels()}


def start_fake_telegram(host):
    host.at_boot(f"umask 077; echo {TOKEN} > /run/bot-token")
    start_fake(host, "telegram")


def add_telegram(host):
    """To the prepared Hermes of a host with `lent_wheels`."""
    host.run(f"{HERMES_VENV}/bin/python -m pip install -q --no-deps /mnt/lab/extras/python_telegram_bot*.whl")


class Bot:
    def __init__(self, host):
        self.host, self.since = host, 0

    def sent(self, more_than=None):
        path = "sent" if more_than is None else f"sent/{more_than}"
        return json.loads(self.host.run(f"curl -s 127.0.0.1:9001/{path}").stdout)

    def tell(self, text, name="", content=b"", user=USER):
        self.since = len(self.sent())
        said = {"user": user, "text": text, "name": name, "base64": base64.b64encode(content).decode()}
        self.host.run("curl -s --json @- 127.0.0.1:9001/say", stdin=json.dumps(said))

    def wait_for(self, pattern, chat=USER, since=None):
        """The first message since the user's last that matches, in its text or its file's name."""
        first, news, deadline = self.since if since is None else since, [], time.monotonic() + 150
        while time.monotonic() < deadline:
            news = self.sent(more_than=first + len(news))[first:]
            for each in news:
                if each["chat"] == chat and re.search(pattern, each["text"] + each.get("name", "")):
                    return each
        raise AssertionError(f"no {pattern} in {news}")

    def ask(self, text, *upload, answer="RESULT"):
        self.tell(text, *upload)
        return self.wait_for(answer)["text"]

    def call(self, tool, **arguments):
        return self.ask(f"CALL {tool} {json.dumps(arguments)}")


def last_request(host):
    return json.loads(host.run("cat /run/model-request").stdout)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def assert_files_go_both_ways(stack, host, bot, workdir, home="~/.hermes", own_folder="/tmp"):
    pdf = b"%PDF-1.4\n" + bytes(range(256))
    host.run("echo private > /srv/host.csv")
    links = f"ln -s /srv/host.csv link.csv; ln -s {stack.home}/.env env.txt"
    made = bot.ask(
        f"RUN head -c 3000000 /dev/urandom > 'a b.csv'; echo 1 > bare.csv; {links}; sha256sum a*.csv"
    )
    assert "You are Ada's clerk.\nYou cost ${HOME} {{ 7 }}." in last_request(host)["messages"][0]["content"]

    assert sha256(pdf) in bot.ask("RUN sha256sum UPLOAD", "report.pdf", pdf)
    notebook = json.dumps({"cells": [{"cell_type": "markdown", "source": ["cell-42"]}], "nbformat": 4})
    bot.ask("RUN cp UPLOAD book.ipynb", "notes.ipynb", notebook.encode())
    assert "Markdown cell" in bot.call("read_file", path=f"{workdir}/book.ipynb")

    names = (f"{folder}/{name}" for folder in (workdir, stack.workspace) for name in ("link.csv", "env.txt"))
    bot.tell("SAY Here.\n" + "".join(f"MEDIA:{name}\n" for name in (*names, f"{workdir}/a b.csv")))
    assert bot.wait_for("a b.csv")["sha256"] in made
    assert [each["name"] for each in bot.sent()[bot.since :] if "name" in each] == ["a b.csv"]
    bot.tell(f"SAY It is in {workdir}/bare.csv, and not in {workdir}/none.csv.")
    assert bot.wait_for("^bare.csv")["sha256"] == sha256(b"1\n")
    assert f"{workdir}/none.csv" in bot.wait_for("It is in")["text"]

    script = re.search(r"Run (\S+) now", bot.call("skill_view", name="crm"))[1]
    answer = bot.ask(f"RUN {script}; sha256sum {home}/crm.json")
    assert "looked-42" in answer
    assert sha256(f"{LOGIN}\n".encode()) in answer
    assert [result["status"] for result in stack.prove("agent.files")] == ["passed"]

    assert_shell_is_in_the_live_sandbox(stack, lambda command: bot.ask(f"RUN {command}"), own_folder)
    health = stack.status()
    assert (health["state"], health["model"], health["platforms"]["telegram"]) == (
        "running",
        "accepted",
        "connected",
    )
    (today, *_) = stack.project.json("usage", stack.name, "--since", "yesterday")[stack.name]["usage"]
    assert today["model"] == "fake"
    assert today["turns"] * 100 <= today["input_tokens"] > 0


def assert_the_chat_is_told_the_truth(bot):
    """The lab's Hermes 0.22 lacks its translations, and shows their keys."""
    assert "sethome" not in json.dumps(bot.sent())
    assert "home_channel" in bot.ask("/sethome", answer="[Hh]ome")
    question = bot.ask("RUN rm -r /tmp/nothing-there", answer="ea:deny")
    assert "ea:always" not in question
    assert "until the gateway restarts" in bot.ask("/approve always", answer="[Aa]pproved")
    bot.wait_for("RESULT")
    switched = bot.ask("/model other --global", answer="other|switched")
    assert "saved" not in switched.lower()
    assert re.search("session.only", switched)
    bot.ask("/new", answer="sc:once")
    assert "ask again" in bot.ask("/always", answer="again|Future")
