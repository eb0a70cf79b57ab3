"""Hermes 0.22.2 with a desktop and a browser on Docker, and with a browser on bubblewrap."""

import re
import socket
import struct

import pytest

from hermes_stacks.hosts.vnc import response_to
from tests.lab import newer_hermes, start_host
from tests.lab.browser import lent_browser
from tests.lab.sandbox import shipped_archive
from tests.support import Sabotage, work
from tests.support.agent import MODEL, start_fake_model
from tests.support.bot import TELEGRAM, TOKEN, USER, Bot, start_fake_telegram
from tests.support.sabotage import policy_edit

pytestmark = pytest.mark.lab

SABOTAGE = [
    Sabotage(
        "docker.screen",
        "containers publish a port",
        **policy_edit("docker", "p['flags'].append('--publish=127.0.0.1:5920:5920')"),
        finding="publishes 5920/tcp",
    )
]
VALUES = {
    "schema": 2,
    "install": {"existing": f"{newer_hermes.VENV}/bin/hermes", "version": newer_hermes.VERSION},
    "model": MODEL,
    "agent": {"toolsets": ["terminal", "file", "browser"]},
}


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, lend=newer_hermes.lent_newer_hermes() | lent_browser()) as host:
        start_fake_model(host)
        start_fake_telegram(host)
        work.offer_chromium(host)
        yield host


@pytest.fixture(scope="module")
def far(host):
    with start_host(prepared=True, lend=lent_browser()) as far:
        work.start_sites(far, host)
        yield far


@pytest.fixture(scope="module")
def desk(shared_project, host, far):
    stack = shared_project.stack("desk", VALUES | {"host": host.name}, {"TELEGRAM_BOT_TOKEN": TOKEN})
    stack.change(
        backend="docker",
        image={"archive": str(shipped_archive("desktop"))},
        limits="unlimited",
        agent={"screen": True},
        gateway={"telegram": {"allowed_users": [USER]}},
        settings={"platforms": {"telegram": TELEGRAM}},
    )
    assert {check["status"] for check in stack.up()["checks"]} == {"passed"}
    return stack


def picture_at(port, password):
    """Returns the pixels that a VNC viewer would show, or None if it is refused."""
    with socket.create_connection(("127.0.0.1", port), 60) as viewer, viewer.makefile("rb") as server:
        viewer.sendall(server.read(12))
        viewer.sendall(response_to(server.read(20)[4:], password))
        if any(server.read(4)):
            return None
        viewer.sendall(b"\1")
        width, height, name_length = struct.unpack(">HH16xI", server.read(24))
        server.read(name_length)
        viewer.sendall(struct.pack(">BBHHHH", 3, 0, 0, 0, width, height))
        pixels = []
        for _ in range(struct.unpack(">2xH", server.read(4))[0]):
            wide, high = struct.unpack(">4xHH4x", server.read(12))
            pixels += memoryview(server.read(4 * wide * high)).cast("I")
        return pixels


@pytest.mark.tidy
def test_the_agent_and_the_operator_see_the_same_desktop(desk, host):
    bot = Bot(host)
    assert "Xfce4-panel" in bot.call("tool_call", name="computer_use", arguments={"action": "list_windows"})
    display = "DISPLAY=:20 XAUTHORITY=/tmp/hermes-bot-desktop/default/Xauthority"
    window = "setsid -f xmessage -bg '#123456' -geometry 600x400 hello > /dev/null 2>&1; sleep 3"
    assert '"exit_code": 0' in bot.ask(f"RUN {display} {window}")
    with work.serving(desk, "screen") as said:
        port, password = int(re.search(r"vnc://127.0.0.1:(\d+)", said)[1]), said.split()[-1]
        assert picture_at(port, "not-that") is None
        pixels = picture_at(port, password)
    assert len(pixels) == 1440 * 900
    assert sum(pixel & 0xFFFFFF == 0x123456 for pixel in pixels) > 500 * 300


@pytest.mark.tidy
def test_the_browser_works_beside_it(desk, host):
    work.assert_browser_works(Bot(host), host)


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(desk, host, sabotage):
    sabotage.assert_caught(desk, host)


def test_the_browser_works_on_bubblewrap(project, host, desk):
    """Beside the desktop, so that Chromium is installed only once."""
    stack = project.stack("wrap", VALUES | {"host": host.name, "backend": "bubblewrap"})
    assert {check["status"] for check in stack.up()["checks"]} == {"passed"}
    page, download = work.play(
        lambda message: project.cli("chat", "wrap", "-q", message),
        host,
        ("browser_navigate", {"url": f"https://{work.SHOP}/"}),
        ("browser_click", {"ref": "@e2"}),
    )
    assert "Tea costs 42" in page
    assert f"{stack.workspace}/downloads/prices.csv" in download
