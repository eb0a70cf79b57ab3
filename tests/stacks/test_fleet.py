"""The commands on several stacks, with the real engine, in a temporary HOME."""

import json
import re
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import Project
from tests.support.project import COMMAND

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_secret_is_shown")]

LOCAL = {"backend": "local", "host": {"address": "local", "sudo": False}}


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "my home é").mkdir()
    return Project(folder / "project", HOME=str(folder / "my home é"))


@pytest.fixture
def home(shared_project):
    return Path(shared_project.environment["HOME"])


@pytest.fixture(scope="module")
def described(shared_project):
    project, home = shared_project, Path(shared_project.environment["HOME"])
    (home / "taken").mkdir()
    (home / "taken/file").touch()
    project.stack("a-broken", LOCAL | {"home": "~/taken"})
    project.stack("b-one", LOCAL, {"TOKEN": "SeCrEt"})
    project.stack("b-two", LOCAL | {"workspace": "~/repo"})
    (home / "repo").mkdir()
    (home / "repo/mine").touch()
    return project


def statuses(rows):
    return {name: row["status"] for name, row in rows.items()}


def test_without_a_terminal_up_needs_yes(described, home):
    assert "--yes" in described.cli("up", "b-one", expect=2).text
    assert not (home / ".hermes").exists()


def test_a_failed_canary_stops_the_rest(described, home):
    rows = described.json("up", "--all", "--yes", "--canary", 1, expect=1)
    assert statuses(rows) == {"a-broken": "failed", "b-one": "skipped", "b-two": "skipped"}
    assert not (home / ".hermes").exists()


@pytest.fixture(scope="module")
def fleet(described):
    described.said = described.cli("up", "--all", "--yes", expect=1).stdout
    return described


def test_one_failure_stops_no_other(fleet):
    assert "1 failed, 2 ok" in fleet.said


def test_drift_exits_3_and_changes_nothing(fleet, home):
    env = home / ".hermes/profiles/b-one/.env"
    env.write_text(env.read_text().replace("SeCrEt", "other") + "MY_OWN=1\n")
    before = env.read_bytes(), (fleet.root / ".state/.pulumi/stacks/project/b-one.json").read_bytes()
    rows = fleet.json("drift", "b-*", expect=3)
    assert statuses(rows) == {"b-one": "drift", "b-two": "ok"}
    assert rows["b-one"]["drift"] == {".env TOKEN": "is not the stack's secret"}
    assert (
        env.read_bytes(),
        (fleet.root / ".state/.pulumi/stacks/project/b-one.json").read_bytes(),
    ) == before
    fleet.cli("up", "b-one", "--yes")
    assert 'MY_OWN="1"' in env.read_text()
    assert 'TOKEN="SeCrEt"' in env.read_text()


def test_a_preview_shows_that_a_secret_changes_and_not_how(fleet):
    fleet.cli("secret", "set", "b-one", "TOKEN", stdin="\ufeffSeCrEt 2\r\n")
    steps = "Steps: apply roles, stage files, switch, prove, start, commit."
    assert fleet.cli("preview", "b-one").stdout == f"b-one: to be updated\n  ~ secrets.TOKEN\n  {steps}\n"
    assert "[another secret]" in fleet.cli("preview", "b-one", "--verbose").stdout
    fleet.cli("render", "b-one", "--out", fleet.root.parent / "out")
    assert 'TOKEN="SeCrEt 2"\n' in (fleet.root.parent / "out/.env").read_text()


def test_verify_writes_every_report_even_for_a_stack_that_is_down(fleet, tmp_path):
    files = {kind: tmp_path / kind for kind in ("junit", "markdown", "html")}
    fleet.cli("verify", "--all", *(f"--{kind}={path}" for kind, path in files.items()), expect=1)
    suites = {suite.get("name"): suite.get("errors") for suite in ElementTree.parse(files["junit"]).getroot()}
    assert suites == {"a-broken": "1", "b-one": "0", "b-two": "0"}
    assert "1 of 3 stacks is not proven" in files["html"].read_text()
    assert "NO SANDBOX" in files["markdown"].read_text()


def test_the_pytest_plugin_runs_the_catalogue_and_users_tests(fleet, home):
    (fleet.root / "test_mine.py").write_text(
        f"def test_mine(host):\n    assert host.file({str(home / 'repo/mine')!r}).exists\n"
    )
    output = fleet.execute([sys.executable, "-m", "pytest", "-v", "--hermes-stack", "b-two"]).stdout
    assert re.search(r"files::content +PASSED", output)
    assert "test_mine PASSED" in output
    assert (
        "no stack `nope`"
        in fleet.execute([sys.executable, "-m", "pytest", "--hermes-stack", "nope"], expect=4).text
    )


def test_a_backup_has_no_secret_and_restores_without_loss(fleet, home, tmp_path):
    profile, backup = home / ".hermes/profiles/b-one", tmp_path / "backup.tar"
    (home / "hermes-workspaces/b-one/mine").write_text("saved")
    (profile / "auth.json").write_text("SeCrEt")
    with closing(sqlite3.connect(profile / "state.db")) as live:  # still open, so its rows are in the WAL
        live.executescript(
            "pragma journal_mode=wal; create table t(x); insert into t values (42);"
            "begin; insert into t values (43)"
        )
        fleet.cli("backup", "b-one", "--out", backup)
    with tarfile.open(backup) as saved:
        assert [name for name in saved.getnames() if name.startswith("memory/")] == ["memory/state.db"]
    assert "exists" in fleet.cli("backup", "b-one", "--out", backup, expect=2).text

    (tmp_path / "cut.tar").write_bytes(backup.read_bytes()[:-40])
    assert "damaged" in fleet.cli("restore", "b-one", tmp_path / "cut.tar", expect=2).text
    assert "--from b-one" in fleet.cli("restore", "b-two", backup, expect=2).text
    fleet.cli("restore", "b-two", backup, "--from", "b-one")
    assert (home / "repo/mine").read_text() == "saved"
    assert len(list(home.glob("repo/.before-restore-*/mine"))) == 1
    with closing(sqlite3.connect(home / ".hermes/profiles/b-two/state.db")) as restored:
        assert restored.execute("select x from t").fetchall() == [(42,)]


def test_backups_of_a_fleet_and_to_a_pipe(fleet, home, tmp_path):
    (home / ".hermes/profiles/b-one/auth.json").write_text("SeCrEt")
    fleet.cli("backup", "b-two", "--out", tmp_path / "earlier.tar")
    fleet.cli("restore", "b-two", tmp_path / "earlier.tar")
    assert "must name a folder" in fleet.cli("backup", "b-*", "--out", tmp_path / "one.tar", expect=2).text
    saved = fleet.json("backup", "b-*", "--out", tmp_path)
    assert sorted(map(str, tmp_path.glob("b-*.tar"))) == [saved[name]["file"] for name in ("b-one", "b-two")]
    assert saved["b-one"]["left_out"]["memory/auth.json"] == "a credential"
    assert saved["b-two"]["left_out"].keys() >= {"memory/.env", "memory/config.yaml"}

    piped = fleet.execute(["bash", "-o", "pipefail", "-c", '"$0" backup b-two --out - | tar -tz', COMMAND])
    assert [name for name in piped.stdout.split() if name.endswith("/mine")] == ["workspace/mine"]
    assert "workspace/.before-restore-" in piped.stderr
    assert not (fleet.root / "-").exists()


def test_purge_deletes_only_what_the_stack_made(fleet, home):
    (home / "hermes-workspaces/b-one/mine").touch()
    assert "Run `destroy` first" in fleet.cli("purge", "b-one", "--confirm", "b-one", expect=1).text
    fleet.cli("destroy", "b-*", "--yes")
    fleet.cli("purge", "b-one", stdin="yes\n", expect=2)
    assert (home / "hermes-workspaces/b-one/mine").exists()
    fleet.cli("purge", "b-one", stdin="b-one\n")
    assert "would bring b-two back" in fleet.cli("purge", "b-two", "--confirm", "b-two").stdout
    assert f"{home}/repo" in fleet.cli("purge", "b-two", "--retire").stdout
    assert "b-two" not in fleet.json("list")
    assert (fleet.root / "stacks/retired/Pulumi.b-two.yaml").exists()
    assert [path for path in home.rglob("b-*") if ".pulumi" not in path.parts] == []
    assert (home / "repo/mine").exists()


def test_values_survive_pulumi_saving_the_file(project):
    file = project.root / "stacks/Pulumi.odd.yaml"
    text = "config:  # kept\n  hermes:backend: Local\n  hermes:timeout: null\n"
    text += "  hermes:env: {A: 0.20, B: 022, C: 2026-01-02, D: off, E: 1.0, F: True}\n"
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    project.cli("secret", "set", "odd", "TOKEN", stdin="x\n")
    project.cli("up", "odd", "--yes")
    env = Path(project.environment["HOME"], ".hermes/profiles/odd/.env").read_text()
    assert 'A="0.20"\nB="022"\nC="2026-01-02"\nD="off"\nE="1.0"\nF="True"\n' in env
    assert "# kept" in file.read_text()
    project.cli("secret", "remove", "odd", "TOKEN")
    assert "TOKEN" not in file.read_text()
    project.cli("check", "odd")


def test_plain_pulumi_gives_the_message_that_check_gives_and_deletes_nothing(project):
    stack = project.stack("typo", LOCAL)
    stack.up()
    stack.change(netwrk="none")
    message = project.cli("check", "typo", expect=2).stderr.strip()
    assert "did you mean `network`" in message
    output = stack.pulumi("up", "--yes", "--skip-preview", fails=True).text
    assert " ".join(message.split()) in " ".join(output.split())
    assert len(json.loads(stack.pulumi("stack", "export").stdout)["deployment"]["resources"]) == 5
