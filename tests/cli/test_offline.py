"""The commands that need no engine."""

import json
import subprocess

import pytest


def test_show_names_where_each_value_came_from(project):
    project.cli("new", "acme", "--from", "prod")
    rows = {row["key"]: row for row in json.loads(project.cli("show", "acme", "--json").stdout)["values"]}
    assert rows["network"] == {"key": "network", "value": "none", "from": ["stacks/presets/prod.yaml"]}
    assert rows["approvals.deny"]["from"] == ["stacks/presets/base.yaml", "stacks/presets/prod.yaml"]


def test_each_new_stack_has_a_private_key_of_its_own(project):
    for name in ("one", "two"):
        project.cli("new", name)
    keys = sorted(project.root.glob(".keys/*.key"))
    assert len({key.read_text() for key in keys}) == 2
    assert {key.stat().st_mode & 0o777 for key in keys} == {0o600}
    assert project.json("list")["two"]["account"] == "hermes-two"


def test_check_reports_every_stack_and_collisions(project):
    for name in ("one", "two"):
        project.stack(name, {"backend": "docker", "host": "gw1", "workspace": "/srv/same"})
    project.stack("three", {"backend": "docker"})
    rows = project.json("check", expect=2)
    assert {name: [problem["key"] for problem in row["problems"]] for name, row in rows.items()} == {
        "one": ["workspace.path"],
        "two": ["workspace.path"],
        "three": [],
    }


def test_render_never_overwrites_what_it_did_not_write(project, tmp_path):
    project.stack("acme", {"backend": "local"})
    for _ in range(2):
        project.cli("render", "acme", "--out", tmp_path / "out")
    assert "NO SANDBOX" in (tmp_path / "out/config.yaml").read_text()
    (tmp_path / "out/.env").write_text("MINE=1")
    project.cli("render", "acme", "--out", tmp_path / "out", expect=2)
    assert (tmp_path / "out/.env").read_text() == "MINE=1"


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        ("up acne --yes", "", "did you mean `acme`"),
        ("up --yes", "", "Name a stack"),
        ("new acme", "", "exists"),
        ("new ../x", "", "cannot name a stack"),
        ("new x --from sh", "", "did you mean `ssh`"),
        ("new x --host a;b", "", "is not a host name"),
        ("new x --from client --telegram @ada", "", "a user's number"),
        ("logs acme --since soon", "", "is not a time"),
        ("usage --since 2026-02-01 --until 2026-01-31", "", "is after the last day"),
        ("secret get acme KEY", "", "no secret of that name"),
        ("secret set x* KEY", "SeCrEt", "no stack `x*`"),
        ("init", "", "exists"),
        ("secret set acme KEY SeCrEt", "", "type the value at the prompt"),
        ("secret set acme KEY -SeCrEt", "", "type the value at the prompt"),
        ("secret set acme KEY=SeCrEt", "", "cannot name a secret"),
        ("secret set acme KEY", "SeCrEt\nmore", "line break"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(project, arguments, stdin, words):
    project.stack("acme", {"backend": "local"})
    before = project.stored()
    assert words in project.cli(*arguments.split(), stdin=stdin, expect=2).stderr
    assert "SeCrEt" not in project.transcript
    assert project.stored() == before
    assert "SeCrEt" not in project.transcript


def test_version_and_completion(project):
    assert project.cli("--version").stdout.startswith("hermes-stacks 0.")
    project.stack("acme", {"backend": "local"})
    project.environment |= {
        "_HERMES_STACKS_COMPLETE": "complete_bash",
        "COMP_WORDS": "hermes-stacks up a",
        "COMP_CWORD": "2",
    }
    assert project.cli().stdout == "acme\n"


def test_init_keeps_backups_and_rendered_secrets_out_of_git(project, tmp_path):
    subprocess.run(["git", "init", "-q", repository := tmp_path / "repository"], check=True)
    (repository / ".gitignore").write_text("mine")
    project.cli("init", repository)
    paths = ["mine", "acme.tar", "out/.env"]
    ignored = subprocess.check_output(
        ["git", "check-ignore", *paths, "Pulumi.yaml"], cwd=repository, text=True
    )
    assert ignored.split() == paths


def test_accents_work_in_an_ascii_locale(project):
    (project.root / "café.md").write_text("Be kind.")
    project.stack("acme", {"backend": "docker", "agent": {"soul": "café.md"}})
    project.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "café.md" in project.cli("show", "acme").stdout
