"""What the Apptainer backend plans and refuses, and what its guard passes on. No Apptainer runs here."""

import json
from pathlib import Path

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.loading import context_of, with_digests

ROOT = Path(__file__).parents[2]
FILE = "pyproject.toml"
DEDICATED = {"account": {"mode": "dedicated"}}
PACKAGE = {"url": "https://example.com/a.deb", "sha256": "a" * 64}
DIGEST = "sha256:" + "b" * 64


def plan_of(**values):
    return make_plan(with_digests(context_of("acme", {"backend": "apptainer", **values}, ROOT)))


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("persistent", {"persistent": True}),
        ("limits.disk", {"limits": {"disk": "1GiB"}}),
        ("limits.cpus", {"limits": {"cpus": 1}, "account": {"mode": "dedicated", "isolated": True}}),
        ("image.build", {"image": {"build": "templates/images/sandbox"}}),
        ("singularity.definition", {"image": "debian", "singularity": {"definition": FILE}}),
        ("singularity.definition", {"singularity": {"definition": "missing.def"}}),
        ("singularity.scratch", {"singularity": {"scratch": "/scratch"}, **DEDICATED}),
        ("singularity.cache", {"singularity": {"cache": "/srv/w/cache"}, "workspace": "/srv/w"}),
        ("singularity.path", {"singularity": {"path": "/srv/w/apptainer"}, "workspace": "/srv/w"}),
        ("singularity.path", {"singularity": {"path": "~/apptainer"}, **DEDICATED}),
        ("singularity.package", {"singularity": {"package": PACKAGE, "path": "/opt/apptainer"}}),
        ("singularity.package", {"singularity": {"package": PACKAGE | {"file": FILE}}}),
        (
            "singularity.package",
            {"singularity": {"package": PACKAGE}, "host": {"address": "a", "sudo": False}},
        ),
        ("singularity.package.sha256", {"singularity": {"package": {"url": PACKAGE["url"]}}}),
        ("mounts[0].target", {"mounts": [{"source": "/data", "target": "/root/data"}]}),
        ("mounts[0].target", {"mounts": [{"source": "/data", "target": "/var"}]}),
        ("env.HOME", {"env": {"HOME": "/workspace"}}),
        ("install", {"install": {"existing": "/opt/hermes", "version": "0.21.3"}}),
    ],
)
def test_refuses(key, values):
    with pytest.raises(InvalidStack) as raised:
        plan_of(**values)
    assert [problem.key for problem in raised.value.problems] == [key]


def sif_role(**values):
    return next(role for role in plan_of(**values).roles if role.name == "hermes_sif")


@pytest.mark.parametrize(
    ("written", "pulled"),
    [
        (f"python:3.12@{DIGEST}", f"python@{DIGEST}"),
        (f"example.com:5000/python@{DIGEST}", f"example.com:5000/python@{DIGEST}"),
    ],
)
def test_a_digest_goes_without_its_tag(written, pulled):
    assert sif_role(image=written).variables["reference"] == pulled


def test_only_the_source_decides_on_a_rebuild(tmp_path):
    definition = tmp_path / "a.def"
    values = {"singularity": {"definition": str(definition)}}
    definition.write_text("one")
    first = sif_role(**values)
    assert sif_role(**values, network="none", env={"A": "b"}) == first
    definition.write_text("another")
    second = sif_role(**values).variables
    assert {key for key in second if second[key] != first.variables[key]} == {"source", "file"}
    plan = plan_of(**values)
    assert plan.config["terminal"]["singularity_image"] == second["file"]
    assert plan.policy_files["apptainer.json"]["data"]["image"] == second["file"]


def test_the_plugin_is_only_for_a_hermes_that_needs_it():
    assert "plugins" not in plan_of(install={"pypi": "0.19.0"}).config
    assert plan_of().config["plugins"]["enabled"] == ["singularity"]


@pytest.fixture
def guard(guarded):
    return guarded("apptainer", backend="singularity", network="none", limits={"memory": "1GiB"})


def test_an_instance_is_the_stacks_whatever_hermes_asks(guard):
    skills = f"{guard.home}/skills:/root/.hermes/skills:ro"
    asked = ["--containall", "--overlay", "/x", "--bind", skills, "--memory", "9M", "docker://other", "one"]
    arguments = json.loads(guard("instance", "start", *asked).stdout)["arguments"]
    assert {"--network=none", "--memory=1024M", f"--bind={skills}"} <= set(arguments)
    assert not {"--overlay", "9M"} & set(arguments)
    assert arguments[-2:] == [guard.policy["image"], "one"]


def test_project_skills_are_not_mounted(guard):
    guard.write("project/.hermes/skills/one", "")
    binds = [f"{guard.root}/project/.hermes/skills:/root/.hermes/project_skills/0:ro"]
    binds += ["/etc:/root/.hermes/project_skills/1:ro"]
    call = guard.passed_on("instance", "start", "--bind", binds[0], "--bind", binds[1], "image", "one")
    assert [f"--bind={bind}" in call["arguments"] for bind in binds] == [False, False]


def test_commands_get_their_variables_and_none_of_hermess(guard):
    given = json.loads(guard("exec", "instance://one", "bash", "-c", "true").stdout)
    assert given["environment"]["APPTAINERENV_TOKEN"] == 'a\\b "SeCrEt"'
    assert not {"OPENAI_API_KEY", "APPTAINER_BIND", "SINGULARITY_BIND"} & set(given["environment"])
    assert not any("TOKEN" in argument for argument in given["arguments"])


@pytest.mark.parametrize(
    "line",
    [
        "instance start --fakeroot image one",
        "instance start --bind {home}:/root/.hermes/home:ro image one",
        "instance start --bind {home}/state.db:/root/.hermes/state.db:ro image one",
        "instance start --bind {home}/skills:/root/.hermes/skills image one",
        "instance start --bind {home}/skills:/root/.hermes/../../usr:ro image one",
        "instance start --bind /etc,{home}/skills:/root/.hermes/skills:ro image one",
        "instance start --bind /etc:/root/.hermes/e:ro image one",
        "instance start image ../one",
        "exec --bind /etc instance://one true",
        "instance stop --all",
        "exec docker://debian true",
        "build a.sif docker://debian",
    ],
)
def test_the_guard_refuses(guard, line):
    done = guard(*line.format(home=guard.home).split())
    assert (done.returncode, done.stdout) == (125, "")
