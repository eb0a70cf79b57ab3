"""The scripts that install Hermes by commit and watch over an installation, run in a temporary folder."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest

from hermes_stacks.assets import ROLES
from tests.support.upstream import hermes_repository


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream") / "hermes"
    return folder, hermes_repository(folder)


def install(tmp_path, source, commit):
    (work := tmp_path / "work").mkdir()
    parts = ("hermes_builder/files/functions.sh", "hermes_source/files/install-hermes.sh")
    variables = {"WORK": work, "BUILDER": "", "URL": source, "COMMIT": commit, "EXTRAS": ""}
    variables |= {"TARGET": tmp_path / "target", "PYTHON_ON_HOST": sys.executable, "PATH": os.environ["PATH"]}
    variables["SEAL"] = (ROLES / "hermes_source/files/seal.py").read_text()
    script = "".join((ROLES / part).read_text() for part in parts)
    return subprocess.run(["bash", "-c", script], env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("source", ["file://{}", "{}.bundle"])
@pytest.mark.parametrize(
    ("where", "version"),
    [
        ("on_main", "0.23.1"),
        ("between_releases", "0.23.1"),
        ("on_a_release_branch", "0.23.2"),
        ("on_a_tag_alone", "0.30.0"),
    ],
)
def test_a_commit_installs_from_anywhere_and_knows_its_version(tmp_path, upstream, source, where, version):
    folder, commits = upstream
    done = install(tmp_path, source.format(folder), getattr(commits, where))
    assert done.returncode == 0, done.stderr
    stamp = json.loads((tmp_path / "target/hermes-agent/install-stamp.json").read_text())
    assert stamp["baseVersion"] == version


def test_a_hermes_that_would_not_know_its_version_is_not_kept(tmp_path, upstream):
    folder, commits = upstream
    assert "has no release tag" in install(tmp_path, f"file://{folder}", commits.before_any_tag).stderr
    assert not (tmp_path / "target").exists()


def test_a_shallow_mirror_is_named(tmp_path, upstream):
    folder, commits = upstream
    shell(tmp_path, f"git clone -q --bare --depth=1 --branch=release/0.23 file://{folder} mirror")
    done = install(tmp_path, f"file://{tmp_path}/mirror", commits.on_a_release_branch)
    assert "is a shallow clone" in done.stderr


def contents(prefix, *arguments, kind="shared"):
    command = [sys.executable, ROLES / "hermes_contents/files/contents.py", prefix, kind, *arguments]
    return subprocess.check_output(command, text=True).strip()


def shell(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def build(place):
    place.mkdir()
    shell(place, "mkdir -p lib/__pycache__; echo a > lib/a.py; echo a > lib/__pycache__/a.pyc")
    shell(place, 'echo "#!$PWD/python" > hermes; chmod 555 hermes; ln -s "$PWD/lib" lib64; touch .complete')
    time.sleep(0.02)  # file times move in ticks
    return place


CHANGES = {
    "cp -p lib/a.py ../old; echo b > lib/a.py; touch -r ../old lib/a.py": "lib/a.py is edited",
    "echo b > lib/__pycache__/a.pyc": "a.pyc is edited",
    "echo 'import os' > lib/more.pth": "lib/more.pth is new",
    "rm lib/a.py": "lib/a.py is gone",
    "ln -sfn /tmp lib64": "lib64 is edited",
    "chmod 666 lib/a.py": "lib/a.py has another mode",
    "echo b > lib/a.py; rm .contents": "lib/a.py is younger",
    "rm .complete": "not installed whole",
}


@pytest.mark.parametrize(("change", "finding"), CHANGES.items())
def test_a_change_is_named(tmp_path, change, finding):
    prefix = build(tmp_path / "0.19.0")
    contents(prefix, "finish", prefix)
    assert contents(prefix, "check").startswith("as installed at ")
    shell(prefix, change)
    assert finding in contents(prefix, "check")
    assert not json.loads(contents(prefix, "look"))["intact"]


def test_the_same_content_and_your_own_bytecode_are_no_change(tmp_path):
    prefix = build(tmp_path / "0.19.0")
    contents(prefix, "finish", prefix, kind="own")
    before = contents(prefix, "check", kind="own")
    shell(prefix, "echo a > lib/a.py; echo b > lib/__pycache__/a.pyc; mkdir __pycache__")
    assert contents(prefix, "check", kind="own") == before


@pytest.mark.parametrize("kind", ["shared", "own"])
@pytest.mark.parametrize("change", [":", "echo b > lib/a.py", "touch lib/more.pth", "rm lib/a.py"])
def test_one_without_a_record_is_taken_over_only_if_untouched(tmp_path, kind, change):
    prefix = build(tmp_path / "0.19.0")
    shell(prefix, change)
    found = json.loads(contents(prefix, "look", kind=kind))
    assert (found["intact"], found["recorded"]) == (change == ":", False)


def test_a_repair_never_leaves_the_code_absent(tmp_path):
    prefix = build(tmp_path / "0.19.0")
    shell(prefix, "touch lib/more.pth")
    place = build(tmp_path / json.loads(contents(prefix, "look"))["place"])
    repair, seen = threading.Thread(target=contents, args=(prefix, "finish", place)), set()
    repair.start()
    while repair.is_alive():
        seen.add(prefix.exists())
    assert seen == {True}
    assert contents(prefix, "check").startswith("as installed at ")
    assert (prefix / "hermes").read_text() == f"#!{prefix}/python\n"
    assert (prefix / "lib64").readlink() == prefix / "lib"
    assert not (prefix / "lib/more.pth").exists()
    assert list(tmp_path.iterdir()) == [prefix]
