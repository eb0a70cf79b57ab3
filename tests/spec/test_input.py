"""Stack files as people type and save them."""

import os

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.planner import make_plan

CLEAN = """\
config:
  hermes:backend: docker
  hermes:limits: {memory: 4096MiB, cpus: 2}
  hermes:timeout: 90s
  hermes:workspace: {path: "/srv/my clients/café"}
  hermes:install: {pypi: "0.19.0"}
  hermes:approvals: {mode: "off"}
  hermes:env: {CHAT: "-1001234567890123456", RATE: "0.20", MODE: "022"}
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "  \n") + "\n\n",
        "---\n" + CLEAN,
        CLEAN.replace('"', ""),
        CLEAN.replace("docker", "Docker"),
        *(CLEAN.replace("4096MiB", size) for size in ("4g", "4 GB", "4GiB", "4G", "4096m")),
        CLEAN.replace("90s", "1.5 min"),
        CLEAN.replace("café", "café/"),
    ],
    ids=range(14),
)
def test_a_file_as_saved_gives_the_clean_plan(load, saved):
    clean, plan = make_plan(load(CLEAN)), make_plan(load(saved))
    assert (plan.config, plan.env, plan.policy_files, plan.roles) == (
        clean.config,
        clean.env,
        clean.policy_files,
        clean.roles,
    )


def test_apptainer_is_singularity(load):
    assert load("config: {hermes:backend: Apptainer}").stack.backend == "singularity"


LAUGHS = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("  hermes:timeout", "\thermes:timeout"), "indent with spaces"),
        (CLEAN + "  hermes:timeout: 1m\n", "twice"),
        (CLEAN.replace("4096MiB", "4096"), "known unit"),
        (CLEAN.replace("hermes:timeout", "timeout"), "write `hermes:timeout`"),
        (CLEAN + "hermes:network: none\n", "outside `config:`"),
        (CLEAN.replace('"0.19.0"', "0.19"), "a full version"),
        (CLEAN.replace('"022"', "12345678901234567890"), "put it in quotes"),
        (CLEAN.replace('"022"', ".inf"), "put it in quotes"),
        (CLEAN.replace('"022"', "{{ name }}"), "in quotes"),
        (CLEAN.replace('"022"', "'${HOME}'"), "Hermes expands"),
        (CLEAN.replace('"022"', "!!python/name:os.system x"), "tag"),
        (CLEAN + "  hermes:secrets: {KEY: hunter2}\n", "is not encrypted"),
        (CLEAN + "  hermes:settings: {display: {compact: on}}\n", "as text or as a boolean"),
        ("", "hermes:backend: is required"),
        ("- a list", "must be a map"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
        ("a: " + "[" * 40 + "]" * 40, "32 levels"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: &a [*a]", "aliases expanded"),
        (LAUGHS, "50,000 values"),
        ("a: [" + "b," * 200_000 + "]", "50,000 values"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 40_000}]", "2,000,000 characters"),
        (f"a: &a {'x' * 500_000}\nb: [{'{*a : 1},' * 9}]", "2,000,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_wrong_or_ambiguous_is_named(load, text, cause):
    with pytest.raises(InvalidStack) as refused:
        load(text)
    assert cause in str(refused.value)
    assert "stacks/Pulumi.acme.yaml" in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_all_errors_come_at_once_with_file_key_and_fix(load, presets):
    presets(base={"timeout": "soon"})
    with pytest.raises(InvalidStack) as refused:
        load(
            {
                "extends": ["base"],
                "backend": "docker",
                "netwrk": "none",
                "limits": {"disk": "1GiB"},
                "docker": {"tmpf": {}},
            }
        )
    assert {(problem.file, problem.key, problem.fix) for problem in refused.value.problems} == {
        ("stacks/presets/base.yaml", "timeout", "write it like 90s, 3m or 1h"),
        ("stacks/Pulumi.acme.yaml", "netwrk", "did you mean `network`?"),
        ("stacks/Pulumi.acme.yaml", "docker.tmpf", "did you mean `tmpfs`?"),
        ("stacks/Pulumi.acme.yaml", "limits.disk", "use account.limits.disk"),
    }


def test_a_misspelt_backend_gets_a_suggestion(load):
    with pytest.raises(InvalidStack, match="did you mean `docker`"):
        load({"backend": "dokcer"})


def chain(length):
    return {f"p{index}": {"extends": [f"p{index + 1}"] * (index + 1 < length)} for index in range(length)}


@pytest.mark.parametrize(
    ("files", "extends", "limit"),
    [
        (chain(33), ["p0"], "32 presets in a chain"),
        ({}, ["p" * 300], "100 characters"),
        ({}, [f"p{index}" for index in range(201)], "200 presets"),
        ({name: {"env": {"A": "x" * 700_000}} for name in "abc"}, list("abc"), "2,000,000 characters"),
    ],
)
def test_presets_have_limits(load, presets, files, extends, limit):
    presets(**files)
    with pytest.raises(InvalidStack, match=f"limit of {limit}"):
        load({"backend": "docker", "extends": extends})


def test_presets_may_reach_their_limits(load, presets):
    presets(**chain(32), **{"p" * 100: {"timeout": "7s"}})
    assert load({"backend": "docker", "extends": ["p0", "p" * 100]}).stack.timeout == 7


def skill(folder, head=""):
    folder.mkdir()
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: d\n{head}\n---\n")
    return {"backend": "docker", "agent": {"skills": [folder.name]}}


def test_no_file_is_read_past_the_limit(load, tmp_path):
    values = skill(tmp_path / "crm")
    (tmp_path / "crm/a.bin").write_bytes(bytes(2**20))
    (tmp_path / "crm/b.md").write_bytes(b"\xff" * 2**20)  # reading it would give another error
    with pytest.raises(InvalidStack, match="more than 2 MiB"):
        load(values)


def test_a_pipe_in_a_skill_is_not_opened(load, tmp_path):
    values = skill(tmp_path / "crm")
    os.mkfifo(tmp_path / "crm/pipe")
    with pytest.raises(InvalidStack, match="not a regular file"):
        load(values)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (LAUGHS, "16 aliases"),
        ("#" * 20_000, "20,000 characters"),
        ("a: " + "[" * 600 + "]" * 600, "valid YAML"),
    ],
    ids=range(3),
)
def test_the_head_of_a_skill_has_limits(load, tmp_path, head, cause):
    with pytest.raises(InvalidStack, match=cause):
        load(skill(tmp_path / "crm", head))
