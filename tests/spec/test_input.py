"""Stack files as people type and save them."""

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
        (LAUGHS, "aliases expanded"),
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
