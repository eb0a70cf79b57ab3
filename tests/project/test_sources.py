"""An image archive can be gigabytes, so it is read only by those who need its digest."""

import hashlib

import pytest

from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.project import Project


@pytest.fixture
def archive(project):
    for name in ("one", "two"):
        project.stack(name, {"backend": "docker", "image": {"archive": "image.tar"}})
    (path := project.root / "image.tar").write_text("layers")
    return path


def test_loading_hashes_nothing_and_a_shared_archive_is_hashed_once(project, archive, monkeypatch):
    hashed, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(1) or file_digest(*given))
    files = Project.find(project.root).load_all()
    assert not hashed
    one, two = (with_digests(file.context).digests["image.archive"] for file in files.values())
    assert (one, len(hashed)) == (two, 1)


def test_a_missing_source_stops_only_the_commands_that_use_it(project, archive, tmp_path):
    project.environment["HOME"] = str(tmp_path)
    archive.unlink()
    for command in ("check one", "preview one", "up one --yes", "drift one", "render one --out out"):
        assert "image.tar cannot be read" in project.cli(*command.split(), expect=2).stderr
    for command in ("backup one", "chat one -q hello", "run one -- true"):
        assert "is not up" in project.cli(*command.split(), expect=1).stderr
    assert "Nothing is left" in project.cli("purge", "one").stdout
