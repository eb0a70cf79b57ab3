"""What only a current engine does. `scripts/test-engine` names this file; pytest does not find it itself."""

import base64
import gzip
import re

from hermes_stacks.project.engine import INSTALLER_VERSION

SECRET = "logged-SeCrEt"
ENCRYPTED = b"PLOG"


def test_it_is_the_engine_that_we_install(project):
    assert project.execute(["pulumi", "version"]).stdout == f"v{INSTALLER_VERSION}\n"


def readable(log):
    """With the values that the engine writes in base64."""
    text = gzip.decompress(log)
    values = re.findall(rb'"((?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)"', text)
    return text + b"".join(map(base64.b64decode, values))


def test_its_logs_give_no_secret_away_without_the_stacks_key(project, tmp_path):
    """It logs secrets, and cannot be told not to. Those logs it encrypts, as it does the state."""
    values = {"backend": "local", "host": {"address": "local", "sudo": False}}
    stack = project.stack("one", values, {"TOKEN": SECRET})
    stack.up()
    stack.drift()
    stack.pulumi("stack", "output", "--json")  # it decrypts the state, and its log is a plain one
    project.cli("render", "one", "--out", tmp_path / "out")
    project.cli("recover", "one", "--yes")
    stack.destroy()

    key = (project.root / ".keys/one.key").read_bytes().strip()
    logs = [path.read_bytes() for path in (project.root / ".pulumi-home/logs").iterdir()]
    plain = [readable(log) for log in logs if not log.startswith(ENCRYPTED)]
    assert 0 < len(plain) < len(logs)
    assert [text for text in plain + logs if SECRET.encode() in text or key in text] == []
