"""Backups and restores of folders on this machine, by the code that runs on a host."""

import gzip
import io
import itertools
import os
import random
import sqlite3
import stat
import subprocess
import sys
import tarfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from hermes_stacks.host_agent.backup import archive, packing, restoring
from hermes_stacks.host_agent.backup.archive import Damaged, Reader
from hermes_stacks.host_agent.backup.home_contents import found_in
from hermes_stacks.host_agent.backup.owners import Ids
from hermes_stacks.host_agent.in_hermes.adapters import CREDENTIALS
from hermes_stacks.host_agent.system.deletion import remove_tree
from hermes_stacks.host_agent.update import home, own_archive

NAMES = [
    "a",
    "-rf",
    "é ü",
    "new\nline",
    "*",
    ".hidden",
    "n" * 255,
    "x.db",
    "x.db-wal",
    "'\"$(x)\\",
    "memory.json",
]
NAMES += [os.fsdecode(b"\xff\xfe")] * (sys.platform == "linux")


class Agent:
    """A home and a workspace."""

    def __init__(self, root, monkeypatch):
        self.root, self.home, self.workspace = root, root / "home", root / "workspace"
        self.policy, self.monkeypatch = str(root / "policy"), monkeypatch
        self.folders = packing.folders_of({"home": str(self.home), "workspace": str(self.workspace)})
        for folder in (self.home, self.workspace, Path(self.policy)):
            folder.mkdir(parents=True)

    def write(self, **files):
        for text, paths in files.items():
            for path in (self.root / name for name in paths.split()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)

    def backup(self):
        chunks = [archive.beginning("acme", self.folders)]
        packing.pack(chunks.append, self.policy, self.folders, None, str(self.root), "host")
        return b"".join([*chunks, archive.END])

    def stage(self, backup):
        self.monkeypatch.setattr(restoring, "sent", lambda: [backup])
        remove_tree(Path(self.policy, "trial"))
        self.monkeypatch.setattr(
            own_archive, "install", lambda *_: "agent.pyz"
        )  # this code runs from no archive
        restoring.begin(self.policy, "1", None, self.folders)
        return restoring.stage(self.policy, "1", None, "host")

    def restore(self, backup):
        staged = self.stage(backup)
        restoring.swap(self.policy, "1", [])
        restoring.commit(self.policy, "1")
        return staged

    def texts(self):
        files = (path for top in (self.home, self.workspace) for path in top.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_text() for path in files}


@pytest.fixture
def agents(tmp_path, monkeypatch):
    monkeypatch.setattr(restoring, "sync", lambda _: None)  # it would wait for other tests' files
    return (Agent(tmp_path / str(number), monkeypatch) for number in itertools.count())


def generate(folder, chance, files, depth=0):
    for path in (folder / name for name in chance.sample(NAMES, chance.randint(2, 6))):
        kind = chance.choice(["file", "file", "sparse", "link", "hard link", *["folder"] * (3 - depth)])
        if kind == "link":
            path.symlink_to(chance.choice(["/etc/passwd", "..", "nowhere", "l" * 200, *NAMES]))
        elif kind == "hard link" and files:
            path.hardlink_to(chance.choice(files))
        elif kind == "folder":
            path.mkdir()
            generate(path, chance, files, depth + 1)
        else:
            with path.open("wb") as file:
                for _ in range(chance.randint(0, 3)):
                    file.seek(chance.randrange(2**21) if kind == "sparse" else 0, os.SEEK_CUR)
                    file.write(chance.randbytes(chance.choice([1, 511, 512, 5000])))
                file.truncate(file.tell() + (chance.choice([0, 2**20]) if kind == "sparse" else 0))
            files.append(path)
        if os.geteuid() == 0:
            os.lchown(path, chance.choice([0, 1000, 2**22]), chance.choice([0, 33]))
        if not path.is_symlink():
            path.chmod(
                chance.choice([0o500, 0o700, 0o755, 0o1777, 0o2750]) & (~0 if path.is_dir() else 0o4777)
            )
        os.utime(path, (0, chance.choice([0, -5, 2**31 + 5, 1_700_000_000])), follow_symlinks=False)


def described(top):
    found, first_names = {}, {}
    for folder, folders, files in sorted(os.walk(top)):
        for path in sorted(Path(folder, name) for name in folders + files):
            status, name = path.lstat(), str(path.relative_to(top))
            content = None
            if stat.S_ISREG(status.st_mode):
                has_holes = status.st_blocks * 512 < status.st_size - 2**17
                content = path.read_bytes(), has_holes, first_names.setdefault(status.st_ino, name)
            elif path.is_symlink():
                content = os.readlink(path)
            found[name] = status.st_mode, status.st_uid, status.st_gid, status.st_mtime, content
    return found


@pytest.mark.parametrize("seed", range(20))
def test_a_generated_workspace_comes_back_as_it_was(agents, seed):
    old, new = next(agents), next(agents)
    generate(old.workspace, random.Random(seed), [])
    backup = old.backup()
    assert new.restore(gzip.compress(backup, 1))["warnings"] == []
    assert described(new.workspace) == described(old.workspace)

    subprocess.run(
        ["tar", "-xpf", "-", "--numeric-owner", "-C", (plain := next(agents)).root],
        input=backup,
        check=True,
        capture_output=True,
    )
    assert described(plain.workspace) == described(old.workspace)


def test_a_tree_deeper_than_a_path_can_be(agents):
    old, new = next(agents), next(agents)
    down = "import os\nfor _ in range(1100): os.makedirs('deep', exist_ok=True); os.chdir('deep')\n"
    subprocess.run([sys.executable, "-c", down + "open('end', 'w').close()"], cwd=old.workspace, check=True)
    try:
        new.restore(old.backup())
        subprocess.run([sys.executable, "-c", down + "open('end').close()"], cwd=new.workspace, check=True)
    finally:
        remove_tree(old.workspace)
        remove_tree(new.workspace)


def test_a_huge_hole_is_neither_read_nor_written(agents):
    old, new = next(agents), next(agents)
    with (old.workspace / "disk").open("wb") as file:
        file.seek(2**40)
        file.write(b"end")
    new.restore(old.backup())
    status = (new.workspace / "disk").stat()
    assert (status.st_size, status.st_blocks < 100) == (2**40 + 3, True)


def test_a_large_file_comes_back(agents):
    old, new = next(agents), next(agents)
    (old.workspace / "large").write_bytes(content := random.Random(1).randbytes(9 * 2**20 + 7))
    new.restore(old.backup())
    assert (new.workspace / "large").read_bytes() == content


def test_owners_follow_the_subordinate_ids():
    here, there = (
        Ids(1001, [range(100000, 100500), range(200000, 265036)]),
        Ids(1007, [range(300000, 365536)]),
    )
    moved = [there.restored(*here.saved(number)) for number in (1001, 100000, 200499, 0)]
    assert moved == [1007, 300000, 300999, 1007]
    assert Ids(1007, None).restored(*here.saved(200499)) == 1000
    assert Ids(1007, []).restored(*here.saved(200499)) is None
    assert Ids(1001, None).saved(200499) == (200499, "")
    assert there.restored(70000, "") is None


SAVED = """home/scripts/job.sh home/platforms/pairing/telegram-approved.json home/a-new-kind/of-state
home/cache/images/sent.png home/sandboxes/docker/default/home/.bashrc home/skills/a/cache/x workspace/.env"""
SECRET = """home/.env home/auth.json home/mcp-tokens/a home/platforms/whatsapp/session/a
home/whatsapp/session/a home/platforms/pairing/telegram-pending.json home/profiles/p/.env
home/state-snapshots/1/auth.json"""
DOUBTFUL = "home/config.yaml home/backups/b.zip home/logs/gateway.log home/cache/terminal/snapshot.sh"


def test_all_but_credentials_and_caches_is_saved_and_the_rest_is_listed(agents):
    old, new = next(agents), next(agents)
    old.write(saved=SAVED, SeCrEt=f"{SECRET} {DOUBTFUL}")
    os.mkfifo(old.workspace / "pipe")
    backup = old.backup()
    assert b"SeCrEt" not in backup
    notes = Reader([backup]).checked().notes
    for path in f"{SECRET} {DOUBTFUL}".split():
        assert any(Path(path).is_relative_to(f"home/{listed}") for listed in notes["memory"]["left_out"]), (
            path
        )
    assert list(notes["workspace"]["left_out"]) == ["pipe"]

    new.write(its_own=f"{SECRET} {DOUBTFUL}")
    before = new.texts()
    new.restore(backup)
    assert new.texts() == before | dict.fromkeys(SAVED.split(), "saved")
    assert new.backup().count(b"saved") == len(SAVED.split())


def test_credentials_are_found_in_inner_homes_but_never_behind_a_link(agents):
    agent = next(agents)
    agent.write(SeCrEt=SECRET, kept=f"{SAVED} workspace/store/a workspace/auth.json")
    for link in ("matrix", "profiles/other"):
        (agent.home / link).symlink_to(agent.workspace)
    for path in found_in(agent.home, CREDENTIALS):
        remove_tree(path)
    assert set(agent.texts()) == {*SAVED.split(), "workspace/store/a", "workspace/auth.json"}


@pytest.mark.parametrize("name", ["home/memory_store.db", "workspace/data"])
def test_a_database_is_saved_with_what_was_committed(agents, name):
    old, new = next(agents), next(agents)
    writer = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); input('.')"
    )
    rows = "pragma journal_mode=wal; create table t(x); insert into t values (42);"
    rows += "begin; insert into t values (43)"
    with subprocess.Popen([sys.executable, "-c", writer, old.root / name, rows], stdin=-1, stdout=-1) as live:
        live.stdout.read(1)
        backup = old.backup()
        live.kill()
    new.write(stale=f"{name} {name}-wal")
    new.restore(backup)
    assert not (new.root / f"{name}-wal").exists()
    with closing(sqlite3.connect(new.root / name)) as restored:
        assert restored.execute("select x from t").fetchall() == [(42,)]


@pytest.mark.parametrize("at", [0, 4096], ids=["its header", "a page"])
def test_a_damaged_database_is_named_and_the_rest_is_saved(agents, at):
    old, new = next(agents), next(agents)
    old.write(tea="home/memories/MEMORY.md")
    with closing(sqlite3.connect(old.home / "state.db")) as database:
        database.executescript("create table t(x); insert into t values (zeroblob(9000))")
    with (old.home / "state.db").open("r+b") as file:
        file.seek(at)
        file.write(b"\xff" * 100)
    backup = old.backup()
    assert list(Reader([backup]).checked().notes["memory"]["warnings"]) == ["state.db"]
    assert "state.db is saved as it was found" in new.restore(backup)["warnings"][0]
    assert sorted(os.listdir(new.home)) == ["memories", "state.db"]


def test_no_cut_or_changed_backup_passes(agents):
    old = next(agents)
    old.write(saved=SAVED)
    plain = old.backup().removesuffix(archive.END).rstrip(b"\0")
    packed, broken = gzip.compress(plain + bytes(2048)), []
    broken += [plain[:at] for at in range(0, len(plain), 256)] + [
        packed[:at] for at in range(0, len(packed), 7)
    ]
    broken += [
        packed[:at] + bytes([packed[at] ^ 16]) + packed[at + 1 :] for at in range(10, len(packed) - 12, 5)
    ]
    whole = [(entry.steps, entry.content and entry.content.read()) for entry in Reader([packed])]
    for backup in [b"not a backup", *broken]:
        with suppress(Damaged):  # a few bits of a gzip stream mean nothing
            Reader([backup]).checked()
            assert [
                (entry.steps, entry.content and entry.content.read()) for entry in Reader([backup])
            ] == whole


def handmade(*members):
    """Each is a name, and a link's kind and target."""
    out = io.BytesIO()
    out.write(archive.beginning("acme", ["memory"]))
    for name, *link in members:
        info = tarfile.TarInfo(f"memory/{name}")
        info.type, info.linkname = link or (tarfile.REGTYPE, "")
        out.write(archive.header(info))
    return out.getvalue() + archive.json_member("memory.json", {"entries": len(members)}) + archive.END


@pytest.mark.parametrize(
    "members",
    [
        [("../../workspace/mine",)],
        [("out", tarfile.SYMTYPE, "../../workspace"), ("out/mine",)],
        [("out", tarfile.SYMTYPE, "../../workspace/mine"), ("out",)],
        [("out", tarfile.SYMTYPE, "../../workspace"), ("got", tarfile.LNKTYPE, "memory/out/mine")],
        [("got", tarfile.LNKTYPE, "memory/../../workspace/mine")],
    ],
)
def test_a_backup_cannot_reach_out_of_its_folder(agents, members):
    agent = next(agents)
    agent.write(mine="workspace/mine")
    with pytest.raises(restoring.Refused):
        agent.restore(handmade(*members))
    restoring.take_back(agent.policy)
    assert agent.texts() == {"workspace/mine": "mine"}


def test_a_backup_cannot_replace_the_stacks_files(agents):
    agent = next(agents)
    agent.write(ours="home/.env home/config.yaml")
    assert len(agent.restore(handmade((".env",), ("config.yaml",)))["warnings"]) == 2
    assert set(agent.texts().values()) == {"ours"}


def test_a_later_format_is_named():
    with pytest.raises(Damaged, match="has format 3"):
        Reader([archive.json_member(archive.MANIFEST, {"format": 3}), archive.END]).checked()


def test_a_restore_and_its_undoing_may_end_at_any_rename(agents, monkeypatch):
    old, rename = next(agents), os.rename
    old.write(saved=f"{SAVED} home/state.db")
    backup = old.backup()

    def cut_short(work, allowed):
        def counted(*arguments, **options):
            if next(renames) == allowed:
                raise KeyboardInterrupt
            rename(*arguments, **options)

        renames = itertools.count()
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(os, "rename", counted)
            work()
            return False
        return True

    for allowed in itertools.count():
        new = next(agents)
        new.write(live=f"{SECRET} home/state.db home/state.db-wal home/scripts/other workspace/.env")
        new.write(live="home/sandboxes/docker/x home/platforms/pairing/telegram-approved.json")
        before = new.texts(), sorted(os.listdir(new.home))
        new.stage(backup)
        was_cut = cut_short(lambda policy=new.policy: restoring.swap(policy, "1", []), allowed)
        with pytest.raises(OSError, match="a restore is under way"):
            new.backup()
        cut_short(lambda policy=new.policy: restoring.take_back(policy), allowed // 2)
        home.take_back_restore(new.policy)
        assert (new.texts(), sorted(os.listdir(new.home))) == before
        if not was_cut:
            break
    assert allowed > 10
