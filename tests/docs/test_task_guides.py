"""One agent through the guides to importing, updating, backing up and CI, with their commands as written."""

import re
import sys

import pytest
import yaml

from tests.docs.guides import blocks, put_on_path, run_section
from tests.lab import CONTROLLER_ADDRESS, HERMES, start_host
from tests.support import Stack
from tests.support.agent import MODEL, start_fake_model
from tests.support.s3 import KEY_ID, SECRET_KEY, s3_server

pytestmark = pytest.mark.lab

CONFIG = {"model": {"provider": "custom", "default": "fake", "base_url": MODEL["base_url"]}}


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started, started.alias("gw1"):
        start_fake_model(started)
        started.run(f"ln -s {HERMES} /usr/local/bin/hermes")
        make_home = "umask 077; mkdir -p .hermes/memories; cd .hermes; echo tea > memories/MEMORY.md"
        started.run(f"{make_home}; cat > config.yaml", user="admin", stdin=yaml.safe_dump(CONFIG))
        yield started


@pytest.fixture(scope="module")
def acme(shared_project, host):
    """Audited and imported as the guide says."""
    put_on_path(shared_project)
    stack, (audit, *rest) = Stack(shared_project, "acme"), blocks("import")
    stack.audit = shared_project.execute(["sh", "-c", audit], expect=1).stdout
    stack.imported = shared_project.execute(["sh", "-ec", "".join(rest)]).stdout
    return stack


def memory(host, acme):
    return host.run(f"cat {acme.home}/memories/MEMORY.md").stdout


@pytest.mark.tidy
def test_audit_and_import(acme, host):
    assert "on the host itself, as admin" in acme.audit
    assert "checks passed" in acme.imported
    assert memory(host, acme) == "tea\n"


def test_update_and_roll_back(acme, host):
    acme.change(timeout="7m")
    assert re.search(r"(?ms)timeout: 7m.*^2 +current", run_section(acme.project, "updates"))
    assert "420" in host.run(f"cat {acme.home}/config.yaml").stdout
    run_section(acme.project, "updates", "History and rollback")
    assert "420" not in host.run(f"cat {acme.home}/config.yaml").stdout


def test_back_up_and_restore(acme, host, tmp_path):
    project = acme.project
    run_section(project, "backups", "Saving to a file")
    assert len(list(project.root.glob("backups/acme-*.tar"))) == 1
    host.run(f"echo coffee > {acme.home}/memories/MEMORY.md", user=acme.account)
    run_section(project, "backups", "Restoring")
    assert memory(host, acme) == "tea\n"

    (text,) = blocks("backups", "Scheduled backups", "yaml")
    secrets = {"PASSWORD": "a-long-SeCrEt-password", "KEY_ID": KEY_ID, "SECRET_KEY": SECRET_KEY}
    project.environment |= {f"HERMES_BACKUP_{name}": value for name, value in secrets.items()}
    with s3_server(tmp_path, CONTROLLER_ADDRESS, 18533, "agents") as address:
        in_the_lab = text.replace("https://s3.example.com", f"http://{address}")
        acme.change(backup=yaml.safe_load(in_the_lab)["hermes:backup"])
        run_section(project, "backups", "Scheduled backups")
        assert len(project.json("backups", "acme")["acme"]["snapshots"]) == 1
    acme.change(backup=None)
    acme.up()


def test_verify_in_ci(acme, host):
    project = acme.project
    run_section(project, "ci")
    assert 'failures="0"' in (project.root / "report.xml").read_text()
    assert "acme" in (project.root / "report.html").read_text()

    host.run("systemd-run --unit=cron sleep infinity")  # a lab host has none
    (tests,) = blocks("ci", "Your own tests", "python")
    (project.root / "test_own.py").write_text(tests)
    said = project.execute([sys.executable, "-m", "pytest", "-v", "--hermes-stack", "acme"]).stdout
    assert said.count("test_own.py::test_") == 2
