"""What the three cloud backends render and refuse, offline."""

from pathlib import Path

import pytest
import yaml

from hermes_stacks.assets import EXAMPLES
from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.loading import context_of

SECRETS = {
    "modal": ["MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"],
    "daytona": ["DAYTONA_API_KEY"],
    "vercel_sandbox": ["VERCEL_TOKEN", "VERCEL_PROJECT_ID", "VERCEL_TEAM_ID"],
}
VERCEL = "vercel_sandbox"
ROOT = Path(__file__).parents[2]
BUILD = "templates/images/sandbox"
every_cloud = pytest.mark.parametrize("backend", SECRETS)


def plan_of(backend, secrets=None, **values):
    encrypted = {name: {"secure": "x"} for name in secrets or SECRETS[backend]}
    return make_plan(context_of("acme", {"backend": backend, "secrets": encrypted, **values}, ROOT))


def refusal(backend, secrets=None, **values):
    with pytest.raises(InvalidStack) as raised:
        plan_of(backend, secrets, **values)
    (problem,) = raised.value.problems
    assert problem.fix
    return problem


def hermes(version):
    return {"existing": "/opt/hermes", "version": version}


@every_cloud
@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("workspace.path", {"workspace": "/srv/acme"}),
        ("workspace.writable", {"workspace": {"writable": False}}),
        ("mounts", {"mounts": [{"source": "/data", "target": "/data"}]}),
        ("network", {"network": "none"}),
        ("env", {"env": {"REGION": "north"}}),
        ("limits.processes", {"limits": {"processes": 64}}),
        ("image", {"image": {"build": BUILD}}),
        ("image", {"image": {"archive": f"{BUILD}/Dockerfile"}}),
        ("settings.terminal.container_cpu", {"settings": {"terminal": {"container_cpu": 8}}}),
    ],
)
def test_what_no_cloud_can_do_is_refused(backend, key, values):
    assert refusal(backend, **values).key == key


@every_cloud
def test_an_allowlist_on_the_host_would_not_hold_commands(backend):
    with pytest.raises(InvalidStack, match=r"account.egress: .* the host's allowlist does not reach"):
        plan_of(backend, account={"mode": "dedicated", "egress": {"allow": ["example.com"]}})


@pytest.mark.parametrize(
    ("backend", "key", "values", "words"),
    [
        ("modal", "limits.disk", {"limits": {"disk": "5GiB"}}, "no disk setting"),
        ("modal", "timeout", {"timeout": "61m"}, "at most 1h"),
        ("daytona", "limits.disk", {"limits": {"disk": "11GiB"}}, "at most 10GiB"),
        ("daytona", "limits.disk", {"limits": {"disk": "1500MiB"}}, "round"),
        ("daytona", "limits.cpus", {"limits": {"cpus": 0.5}}, "round"),
        ("daytona", "limits.memory", {"limits": {"memory": "512MiB"}}, "round"),
        ("daytona", "limits.memory", {"limits": {"memory": "unlimited"}}, "fixed size"),
        ("daytona", "daytona.api_url", {"daytona": {"api_url": "http://daytona.example.com"}}, "https://"),
        ("daytona", "daytona.api_url", {"daytona": {"api_url": "http://127.0.0.1.example.com"}}, "https://"),
        ("daytona", "install", {"install": hermes("0.21.3")}, "cannot start"),
        (VERCEL, "limits.disk", {"limits": {"disk": "50GiB"}}, "no disk setting"),
        (VERCEL, "limits.memory", {"limits": {"cpus": 1, "memory": "5GiB"}}, "give 2GiB"),
        (VERCEL, "limits.memory", {"limits": {"memory": "6GiB"}}, "even number"),
        (VERCEL, "limits.cpus", {"limits": {"cpus": 3}}, "even number"),
        (VERCEL, "limits.cpus", {"limits": {"cpus": 2.5}}, "even number"),
        (VERCEL, "limits.cpus", {"limits": {"cpus": "unlimited"}}, "fixed size"),
        (VERCEL, "timeout", {"timeout": "25h"}, "at most 24h"),
        (VERCEL, "backend", {"install": {"pypi": "0.19.0"}}, "has no vercel_sandbox"),
        (VERCEL, "install", {"install": hermes("0.21.3")}, "cannot start"),
        (VERCEL, "image", {"image": "python:3.12-slim"}, "its own registry"),
        (VERCEL, "image", {"image": {"build": BUILD, "push": "example.com/box:1"}}, "its own registry"),
        (VERCEL, "image", {"image": "vercel/sandbox/node:24", "install": hermes("0.21.0")}, "no image"),
    ],
)
def test_provider_rules(backend, key, values, words):
    problem = refusal(backend, **values)
    assert problem.key == key
    assert words in str(problem)


def test_half_a_token_is_refused():
    assert refusal("modal", ["MODAL_TOKEN_ID"]).fix == "hermes-stacks secret set acme MODAL_TOKEN_SECRET"


@pytest.mark.parametrize(
    ("backend", "name"),
    [("modal", "MODAL_ENVIRONMENT"), ("daytona", "DAYTONA_API_URL"), (VERCEL, "VERCEL_OIDC_TOKEN")],
)
def test_a_secret_cannot_send_hermes_past_the_proven_credential(backend, name):
    assert refusal(backend, [*SECRETS[backend], name]).key == f"secrets.{name}"


@pytest.mark.parametrize(
    ("backend", "limits", "size"),
    [
        ("modal", {}, (1, 2048, 0)),
        ("modal", {"cpus": 0.5, "memory": "300MiB"}, (0.5, 300, 0)),
        ("modal", "unlimited", (0, 0, 0)),
        ("daytona", {}, (1, 2048, 10240)),
        ("daytona", {"cpus": 4, "memory": "8GiB", "disk": "3GiB"}, (4, 8192, 3072)),
        (VERCEL, {}, (1, 2048, 0)),
        (VERCEL, {"cpus": 4}, (4, 8192, 0)),
        (VERCEL, {"memory": "4GiB"}, (2, 4096, 0)),
    ],
)
def test_sizes(backend, limits, size):
    terminal = plan_of(backend, limits=limits).config["terminal"]
    assert tuple(terminal[f"container_{what}"] for what in ("cpu", "memory", "disk")) == size


@pytest.mark.parametrize("backend", ["modal", "daytona"])
def test_hermes_is_installed_with_the_providers_extra(backend):
    *_, role = plan_of(backend, install={"pypi": "0.19.0"}).roles
    assert role.variables["extras"] == [backend]


def test_vercel_gets_an_image_only_from_a_hermes_that_passes_it_on():
    image = "vcr.vercel.com/agency/acme/box:1"
    terminal = plan_of(VERCEL, image=image).config["terminal"]
    assert (terminal["vercel_image"], terminal["vercel_runtime"]) == (image, "")
    assert "vercel_image" not in plan_of(VERCEL, install=hermes("0.21.0")).config["terminal"]


@every_cloud
def test_the_report_says_that_nobody_is_asked(backend):
    assert any("no approval" in sentence for sentence in plan_of(backend).exposures)


@pytest.mark.parametrize("example", ["modal", "daytona", "vercel"])
def test_an_example_lacks_only_the_secrets_that_it_names(example):
    text = (EXAMPLES / f"{example}.yaml").read_text()
    values = {key.removeprefix("hermes:"): value for key, value in yaml.safe_load(text)["config"].items()}
    for name in plan_of(**values).sandbox.credentials:
        assert f"secret set STACK {name}" in text
