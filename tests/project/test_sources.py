"""Local sources: an archive is read only by those who need its digest, and no link leads to the keys."""

import hashlib
import re

import pytest

from hermes_stacks.errors import InvalidStack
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


SKILL = "---\nname: report\ndescription: Reports.\n---\nReport.\n"
BUILT = {"image": {"build": "source"}}
SKILLED = {"agent": {"skills": ["source"]}}
JOB = {"schedule": "0 8 * * 1", "script": "source/job.sh"}


@pytest.fixture
def source(tmp_path):
    """A folder that serves as a skill and as an image's, in a project with a key and a state."""
    for name in (".keys/acme.key", ".state/stack.json", "shared/notes.md", "source/Dockerfile"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("text\n")
    (tmp_path / "source/SKILL.md").write_text(SKILL)
    return tmp_path / "source"


@pytest.mark.parametrize(
    ("values", "link", "target", "fault"),
    [
        (SKILLED, "assets", "../.keys", "source/assets leads to .keys"),
        (SKILLED, "all", "..", "source/all leads to a folder that holds .keys"),
        (SKILLED, "again", ".", "source/again leads in a circle"),
        (SKILLED, "later", "/nowhere/yet", "source/later leads out of the project"),
        (BUILT, ".hidden", "../.state/stack.json", "source/.hidden leads to .state"),
        (BUILT, "etc", "/etc", "source/etc leads out of the project"),
        ({"image": {"build": "."}}, "unused", "x", ". leads to a folder that holds .keys"),
        ({"image": {"archive": "source/a.tar"}}, "a.tar", "../.keys/acme.key", "a.tar leads to .keys"),
        ({"agent": {"soul": "source/in/acme.key"}}, "in", "../.keys", "in/acme.key leads to .keys"),
        ({"agent": {"soul": ".keys/acme.key"}}, "unused", "x", "acme.key leads to .keys"),
        ({"agent": {"jobs": {"job": JOB}}}, "job.sh", "/etc/passwd", "job.sh leads out of the project"),
        ({"copy_from": {"zip": "source/a.zip"}}, "a.zip", "/etc/passwd", "a.zip leads out of the project"),
    ],
)
def test_a_source_that_leads_to_the_keys_or_out_is_refused_unread(
    load, source, monkeypatch, values, link, target, fault
):
    (source / link).symlink_to(target)
    monkeypatch.setattr("hermes_stacks.project.agent_files.read", lambda *_: pytest.fail("it was read"))
    with pytest.raises(InvalidStack, match=re.escape(fault)):
        load({"backend": "docker", "image": "python:3.12-slim"} | values)


def test_links_within_the_project_are_followed_to_their_end(load, source, tmp_path):
    (source / "shared").symlink_to("../shared")
    (source / ".venv").symlink_to("/usr")  # which a skill leaves behind
    values = {"backend": "bubblewrap"} | SKILLED
    assert any(file.path.endswith("report/shared/notes.md") for file in load(values).files)
    (tmp_path / "shared/deeper").symlink_to("../.keys")
    with pytest.raises(InvalidStack, match=r"source/shared/deeper leads to \.keys"):
        load(values)


def test_the_stack_file_may_name_a_folder_elsewhere_but_not_a_link_out_of_it(load, source, tmp_path_factory):
    elsewhere = source.rename(tmp_path_factory.mktemp("elsewhere") / "source")
    values = {"backend": "bubblewrap", "agent": {"skills": [str(elsewhere)]}}
    (elsewhere / "copy.md").symlink_to("SKILL.md")
    assert len(load(values).files) == 3
    (elsewhere / "up").symlink_to("/etc/passwd")
    with pytest.raises(InvalidStack, match="up leads out of the project"):
        load(values)
