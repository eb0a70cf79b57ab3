"""HermesStack in programs of users' own."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.lab import start_host
from tests.support.project import COMMAND

pytestmark = pytest.mark.lab

EXAMPLE = Path(__file__).parents[2] / "examples/own-server"
# An address that a first preview cannot know, as a new server's is.
SERVERS = """
import pulumi
from pulumi import dynamic
from hermes_stacks import HermesStack

class Provider(dynamic.ResourceProvider):
    def create(self, props):
        return dynamic.CreateResult("1", {{"address": {address!r}}})

class Server(dynamic.Resource):
    pass

server = Server(Provider(), "server", {{"address": None}})
pulumi.export("address", server.address)
pulumi.export("host_key", {host_key!r})
if pulumi.runtime.is_dry_run():
    HermesStack("late", {{"host": {{"address": server.address}}, "backend": "bubblewrap"}})
"""


def test_a_host_that_is_an_output(project):
    (project.root / ".state").mkdir()
    project.environment |= {
        "PULUMI_BACKEND_URL": f"file://{project.root}/.state",
        "PULUMI_CONFIG_PASSPHRASE": "test",
    }
    project.environment |= {"PULUMI_PYTHON_CMD": sys.executable, "PULUMI_SKIP_UPDATE_CHECK": "true"}
    shutil.copytree(EXAMPLE, project.root / "example")

    def pulumi(folder, *arguments, **options):
        return project.execute(["pulumi", "-C", folder, "--non-interactive", *arguments], **options).stdout

    with start_host(prepared=True) as host:
        (project.root / "__main__.py").write_text(
            SERVERS.format(address=host.address, host_key=host.host_key)
        )
        pulumi(".", "stack", "init", "servers")
        assert "hermes:Generation late" in " ".join(pulumi(".", "preview").split())
        pulumi(".", "up", "--yes", "--skip-preview")

        pulumi("example", "stack", "init", "prod")
        pulumi("example", "config", "set", "servers", "organization/project/servers")
        pulumi("example", "config", "set", "key_file", str(host.key_file))
        pulumi("example", "config", "set", "--secret", "openrouter_key", stdin="sk-SeCrEt")
        pulumi("example", "up", "--yes", "--skip-preview")
        checks = {
            check["id"]: check["status"]
            for check in json.loads(pulumi("example", "stack", "output", "checks", "--json"))
        }
        assert checks["sandbox.network"] == "passed"
        assert "sk-SeCrEt" in host.run("cat /run/hermes-stacks.broker.agent/settings.json").stdout

        def cli(*arguments, **options):
            return project.execute(["env", "-C", "example", COMMAND, *arguments], **options)

        assert re.search(r"agent +ok +ready", cli("status").stdout)
        assert "agent is partly checked" in cli("verify", "prod", "--only", "files.*").stdout
        for command in ("logs agent", "usage prod", "backup agent --out saved.tar"):
            cli(*command.split())
        assert (project.root / "example/saved.tar").stat().st_size
        assert "run it with `pulumi`, on the stack prod" in cli("up", "agent", "--yes", expect=2).stderr

        (project.root / "example/it's.txt").write_text("dropped\n")
        script = EXAMPLE.with_name("fabric") / "drop_file.py"
        project.execute(["env", "-C", "example", sys.executable, script, "agent", "it's.txt"])
        assert host.run("cat /var/lib/hermes-stacks/agent/workspace/it*").stdout == "dropped\n"
        assert re.search(
            "hermes-agent .* it's.txt", (project.root / "example/agent-workspace.txt").read_text()
        )
    assert b"SeCrEt" not in project.stored()
