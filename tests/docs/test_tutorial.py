"""The tutorial's commands as they are written, from an empty folder to a Telegram chat and back."""

import re

import pytest
import yaml

from tests.docs.guides import blocks, put_on_path, run_section
from tests.lab import sandbox_archive, start_host
from tests.support import Stack, lab_values
from tests.support.agent import MODEL, start_fake_model
from tests.support.bot import (
    TELEGRAM,
    TOKEN,
    Bot,
    add_telegram,
    last_request,
    lent_wheels,
    start_fake_telegram,
)

pytestmark = pytest.mark.lab


@pytest.fixture
def host():
    with start_host(prepared=True, lend=lent_wheels()) as started, started.alias("gw1"):
        add_telegram(started)
        start_fake_model(started)
        start_fake_telegram(started)
        yield started


def test_from_nothing_to_a_telegram_bot(project, host):
    def follow(heading):
        return run_section(project, "tutorial", heading)

    put_on_path(project)
    follow("Describe the agent")
    project.root /= "agents"
    project.environment |= {"TELEGRAM_BOT_TOKEN": TOKEN, "OPENROUTER_API_KEY": "model-SeCrEt"}
    follow("Store the secrets")

    # The lab has no registry, provider or Telegram, and may have no cgroup v2.
    ada = Stack(project, "ada")
    ada.change(install=None, image=None, limits=None, model=None)
    ada.change(
        install=lab_values(host)["install"],
        image={"archive": str(sandbox_archive())},
        limits="unlimited",
        model=MODEL | {"api_key": {"secret": "OPENROUTER_API_KEY"}},
        settings={"platforms": {"telegram": TELEGRAM}},
    )
    assert re.search(r"(?s)Not covered.*ada +ok +running +telegram +accepted", follow("Bring it up"))

    bot = Bot(host)
    bot.ask("RUN echo $((6 * 7))-in-$PWD > hello.txt")
    assert re.search(r"(?s)42-in-/workspace.*ada hermes +\| .*Sending response", follow("Talk to it"))

    (line,) = blocks("tutorial", "Change it", "yaml")
    ada.change(agent=yaml.safe_load(line)["hermes:agent"])
    assert re.search(r"(?m)^2 +current", follow("Change it"))
    bot.ask("RUN true")
    assert "You are Ada." in last_request(host)["messages"][0]["content"]

    follow("Remove it")
    host.run(f"! test -e {ada.data}")
    assert "SeCrEt" not in project.transcript
