"""The passes of a move: however the files change between them, the last one leaves a true copy."""

import os
import random
import shutil
import sqlite3
import stat
from contextlib import closing, suppress

import pytest

from hermes_stacks.host_agent.backup.archive import Reader
from hermes_stacks.host_agent.backup.packing import folders_of
from hermes_stacks.host_agent.move import copying
from hermes_stacks.host_agent.protocol import Refused

NAMES = ["a", "a.b", "a b", "b", "é\udcff"]  # `a.b` sorts between `a` and `a/...` as text, but not in a walk


class Pair:
    def __init__(self, root):
        self.root = root
        for name in ("lists", "old/home", "old/workspace", "new/home", "new/workspace"):
            (root / name).mkdir(parents=True)
        self.old, self.new = root / "old/workspace", root / "new/workspace"

    def _folders(self, side):
        return folders_of({name: str(self.root / side / name) for name in ("home", "workspace")})

    def sent(self):
        chunks = []
        copying.send(chunks.append, self.root / "lists", str(self.root), self._folders("old"), None, "own")
        return chunks

    def receive(self, chunks):
        return copying.receive(chunks, self._folders("new"), None, "own")

    def copy(self):
        """Returns the files that the pass had."""
        self.receive(chunks := self.sent())
        return ["/".join(entry.steps) for entry in Reader(chunks) if not entry.info.isdir()]


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_COARSEST_TIME_NS", 20 * 10**6)
    return Pair(tmp_path)


def settle():
    copying.time.sleep(0.03)


def tree(top):
    def described(path):
        mode = path.lstat().st_mode
        return mode, os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()

    return {path.relative_to(top): described(path) for path in top.rglob("*")}


def change(top, chance):
    def somewhere():
        return top.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3)))

    path, content = somewhere(), chance.randbytes(4)
    changes = [
        lambda: path.mkdir(parents=True),
        lambda: path.write_bytes(content),
        lambda: path.write_bytes(content),
        lambda: path.rename(somewhere()),
        lambda: os.link(path, somewhere(), follow_symlinks=False),
        lambda: path.symlink_to(f"/nowhere/{content.hex()}"),
        lambda: path.chmod(chance.choice([0o700, 0o755])),
        path.unlink,
        lambda: shutil.rmtree(path),
    ]
    with suppress(OSError):
        chance.choice(changes)()


@pytest.mark.parametrize("seed", range(8))
def test_the_copy_is_true_after_any_changes(pair, seed):
    chance = random.Random(seed)
    for _ in range(8):
        for _ in range(chance.choice([3, 30, 100])):
            change(pair.old, chance)
        settle()
        pair.copy()
        assert tree(pair.new) == tree(pair.old)
    assert tree(pair.old)


def test_a_later_pass_has_only_what_changed(pair):
    for name in ("big/kept", "big/changed", "big/gone", "other/kept"):
        (pair.old / name).parent.mkdir(exist_ok=True)
        (pair.old / name).write_text("one")
    settle()
    assert len(pair.copy()) == 4
    assert pair.copy() == []
    was = (changed := pair.old / "big/changed").stat()
    changed.write_text("two")
    os.utime(changed, ns=(was.st_atime_ns, was.st_mtime_ns))
    (pair.old / "big/gone").unlink()
    assert pair.copy() == ["big/changed", "big/gone"]
    assert tree(pair.new) == tree(pair.old)


def test_a_database_is_copied_again_when_only_its_log_has_changed(pair):
    with closing(sqlite3.connect(pair.old / "crm.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
    settle()
    assert (pair.copy(), pair.copy()) == (["crm.db"], [])
    with closing(sqlite3.connect(pair.old / "crm.db", isolation_level=None)) as database:
        database.execute("INSERT INTO t VALUES (7)")
        assert pair.copy() == ["crm.db"]
    with closing(sqlite3.connect(pair.new / "crm.db")) as copy:
        assert copy.execute("SELECT n FROM t").fetchall() == [(7,)]


def test_logins_come_along_and_the_new_hosts_own_files_stay(pair, monkeypatch):
    old, new = pair.root / "old/home", pair.root / "new/home"
    for name in ("auth.json", ".env", "config.yaml", "gateway.pid"):
        (old / name).write_text("old")
    (new / ".env").write_text("new")
    os.link(old / ".env", old / "copy")
    with monkeypatch.context() as lying:  # an old host that sends what it should not
        lying.setattr(copying._Changes, "leaves_out", lambda *_: None)
        chunks = pair.sent()
    pair.receive(chunks)
    assert {path.name: path.read_text() for path in new.iterdir()} == {"auth.json": "old", ".env": "new"}


def test_a_pass_that_is_cut_short_is_refused(pair):
    (pair.old / "note").write_bytes(bytes(5000))
    with pytest.raises(Refused, match="did not arrive whole"):
        pair.receive([b"".join(pair.sent())[:-4000]])
