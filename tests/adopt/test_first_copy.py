"""The copy from a folder or a zip into a home, through the real calls, on this machine."""

import fcntl
import os
import sqlite3
import stat
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest

from hermes_stacks.adopt import backup_zip
from hermes_stacks.adopt.backup_zip import BackupZip
from hermes_stacks.errors import StackError, UsageError
from hermes_stacks.host_agent.adopt import existing, first_copy
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.first_copy import FirstCopy
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.spec.host import Host

SITE, ME = StackHost(Host(address="local"), None, "", ""), existing.login()
COPIED = {
    "auth.json": "login",
    "mcp-tokens/a.json": "token",
    "memories/MEMORY.md": "cat",
    "skills/a/.env": "own",
}
LEFT = dict.fromkeys(
    [".env", "config.yaml", "logs/a", "profiles/b/.env", "hermes-agent/a.py", "gateway.lock"], "x"
)
_WRITE_AND_DIE = """import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE said (text); INSERT INTO said VALUES ('hello')")
os._exit(0)
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def old(tmp_path):
    for name, text in (COPIED | LEFT).items():
        (path := tmp_path / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "old"


@pytest.fixture
def new(tmp_path):
    (home := tmp_path / "new").mkdir()
    return home


def copy(old, new):
    return SITE.upload(SITE.download(first_copy.send, ME, str(old)), first_copy.receive, str(new), None)


def zipped(path, members, **options):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content, **options)
    return path


@pytest.mark.parametrize("above", ["", ".hermes/"])
def test_a_folder_and_its_zip_give_the_same_home(old, new, tmp_path, above):
    members = [(above + name, content) for name, content in contents(old).items()]
    SITE.upload(
        BackupZip(zipped(tmp_path / "a.zip", members)).as_backup(), first_copy.receive, str(new), None
    )
    (other := tmp_path / "other").mkdir()
    assert copy(old, other) == []
    assert contents(new) == contents(other) == {name: text.encode() for name, text in COPIED.items()}


def test_a_killed_hermes_loses_no_session_and_its_home_is_not_written(old, new):
    subprocess.run([sys.executable, "-c", _WRITE_AND_DIE, old / "state.db"], check=True)
    before = contents(old)
    assert before["state.db-wal"]
    copy(old, new)
    assert contents(old) == before
    with closing(sqlite3.connect(new / "state.db")) as database:
        assert database.execute("SELECT * FROM said").fetchall() == [("hello",)]


def test_only_a_link_at_the_top_is_followed(old, new, tmp_path):
    (old / "memories").rename(tmp_path / "dotfiles")
    (old / "memories").symlink_to(tmp_path / "dotfiles")
    (old / "skills/keys").symlink_to(tmp_path)
    (old / "skills/b").symlink_to("a")
    os.mkfifo(old / "pipe")
    assert copy(old, new) == [f"skills/keys is a link to {tmp_path}, which was not copied."]
    assert not (new / "memories").is_symlink()
    assert (new / "memories/MEMORY.md").read_text() == "cat"
    assert sorted(os.listdir(new / "skills")) == ["a", "b"]


def test_a_hermes_at_work_is_not_copied(old):
    with (old / "state.db").open("w"), pytest.raises(StackError, match=r"has \S+state.db open"):
        list(SITE.download(first_copy.send, ME, str(old)))
    assert SITE.call(existing.rival, ME, str(old)) == ""
    with (old / "gateway.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert f"HERMES_HOME={old} hermes gateway stop" in SITE.call(existing.rival, ME, str(old))


def test_half_a_copy_leaves_nothing_and_a_second_one_loses_nothing(old, new):
    whole = b"".join(SITE.download(first_copy.send, ME, str(old)))
    with pytest.raises(StackError, match="could not be put in place"):
        SITE.upload([whole[: len(whole) // 2]], first_copy.receive, str(new), None)
    assert os.listdir(new) == []
    copy(old, new)
    (old / "memories/MEMORY.md").write_text("dog")
    assert "in the way" in copy(old, new)[0]
    assert sorted(path.read_text() for path in new.rglob("MEMORY.md")) == ["cat", "dog"]
    assert list(new.rglob("auth.json")) == [new / "auth.json"]


def test_the_copy_is_repeated_until_an_update_succeeds_and_never_afterwards(old, new, tmp_path, load):
    plan = make_plan(
        load({"backend": "local", "home": str(new), "copy_from": {"user": ME, "home": str(old)}})
    )
    site = replace(SITE, policy=str(tmp_path))

    def update(memory, *, is_first=True):
        (old / "memories/MEMORY.md").write_text(memory)
        attempt = FirstCopy.unless_in_use(site, plan, is_first=is_first)
        return attempt, attempt.make(lambda _: None)

    assert "copied nothing" in update("added to a stack that is up", is_first=False)[0].warnings[0]
    assert os.listdir(new) == []
    update("of an update that fails")
    update("of one that succeeds")[0].record()
    assert update("after a destroy")[1] == update("later", is_first=False)[1] == []
    assert (new / "memories/MEMORY.md").read_text() == "of one that succeeds"


def link(name):
    info = zipfile.ZipInfo(name)
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("member", "words"),
    [
        (("../a", ""), "cannot be in a Hermes home"),
        (("/etc/a", ""), "cannot be in a Hermes home"),
        (("a/" * 100 + "a", ""), "cannot be in a Hermes home"),
        ((link("skills"), "/etc"), "link or device"),
        (("config.yaml", ""), "one name twice"),
        (("config.yaml/a", ""), "one name twice"),
        (("zeros", bytes(2**22)), "would grow"),
    ],
    ids=range(7),
)
def test_a_hostile_zip_is_refused(tmp_path, monkeypatch, member, words):
    monkeypatch.setattr(backup_zip, "_SMALL", 2**20)
    with pytest.raises(UsageError, match=words):
        BackupZip(zipped(tmp_path / "a.zip", [("config.yaml", ""), member]))


def test_bad_input_exits_2_and_writes_nothing(project, tmp_path):
    good = zipped(
        tmp_path / "good.zip", [("config.yaml", ""), ("a", "whole")], compress_type=zipfile.ZIP_STORED
    )
    (tmp_path / "damaged.zip").write_bytes(good.read_bytes().replace(b"whole", b"wrong"))
    project.stack("taken", {"backend": "local"})
    before = project.stored()
    for arguments, words in [
        (["a", "--zip", tmp_path / "damaged.zip"], "is damaged"),
        (["a", "--zip", zipped(tmp_path / "other.zip", [("a", "")])], "no backup of Hermes"),
        (["a", "--zip", zipped(tmp_path / "broken.zip", [("config.yaml", "a: [")])], "does not parse"),
        (["a", "--zip", good, "--user", "ada"], "either"),
        (["taken", "--zip", good], "exists"),
        (["a"], "has no Hermes home"),
    ]:
        assert words in project.cli("import", *arguments, "--host", "local", expect=2).stderr
    assert project.stored() == before
