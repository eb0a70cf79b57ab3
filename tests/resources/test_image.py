"""`image.push` against pulumi-docker's real SDK. Pulumi's mocks stand in for its plugin."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SDK = ROOT / ".tools/pulumi-docker"
BUILD = "templates/images/sandbox"
LOGIN = {"REGISTRY_USERNAME": "robot-name", "REGISTRY_PASSWORD": "robot-password"}
SECRET_MARK = "4dabf18193072939515e22adb298388d"  # the key by which Pulumi tags a secret
DIGEST = "@sha256:" + "ab" * 32


def declare(backend, secrets, push="registry.example.com/box:1", *, digest=None, with_sdk=True, **image):
    """In a process of its own, since the mocks are global and the SDK is kept out of this environment."""
    assert SDK.exists(), "pulumi-docker is not installed; ./scripts/test installs it."
    settings = {"backend": backend, "image": {"build": BUILD, "push": push, **image}}
    given = {"settings": settings, "secrets": secrets, "digest": digest or f"{push}".split(":")[0] + DIGEST}
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("image_program.py")],
        input=json.dumps(given),
        env=os.environ | {"PYTHONPATH": str(SDK) if with_sdk else ""},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_image_is_built_and_pushed_with_a_login_that_stays_here():
    seen, errors = declare("docker", LOGIN)
    image = seen.pop("Image")
    assert not errors
    assert (image["type"], image["imageName"]) == ("docker:index/image:Image", "registry.example.com/box:1")
    assert image["build"] == {
        "context": BUILD,
        "dockerfile": f"{BUILD}/Dockerfile",
        "platform": "linux/arm64",  # the host's
    }
    assert SECRET_MARK in image["registry"]
    assert image["registry"]["value"] == {
        "server": "registry.example.com",
        "username": "robot-name",
        "password": "robot-password",
    }
    assert "robot-" not in json.dumps(seen)
    pinned = f"registry.example.com/box{DIGEST}"
    assert seen["Generation"]["config"]["terminal"]["docker_image"] == pinned
    assert seen["Generation"]["pushed_image"] == pinned
    assert {role["name"]: role["variables"] for role in seen["Generation"]["roles"]}["hermes_image"][
        "name"
    ] == pinned


@pytest.mark.parametrize(
    ("backend", "key", "repository", "secrets"),
    [
        ("modal", "modal_image", "example.com/box", "MODAL_TOKEN_ID MODAL_TOKEN_SECRET"),
        ("daytona", "daytona_image", "example.com/box", "DAYTONA_API_KEY"),
        ("vercel", "vercel_image", "vcr.vercel.com/a/b/box", "VERCEL_TOKEN VERCEL_PROJECT_ID VERCEL_TEAM_ID"),
        ("singularity", None, "example.com/box", ""),
    ],
)
def test_every_backend_with_images_gets_the_digest(backend, key, repository, secrets):
    seen, errors = declare(backend, dict.fromkeys(secrets.split(), "value"), f"{repository}:1")
    assert not errors
    assert seen["Image"]["build"]["platform"] == ("linux/amd64" if key else "linux/arm64")
    if key:
        assert seen["Generation"]["config"]["terminal"][key] == repository + DIGEST
    else:
        assert repository + DIGEST in json.dumps(seen["Generation"]["roles"])


def test_a_platform_that_is_given_wins():
    assert declare("docker", {}, platform="linux/riscv64")[0]["Image"]["build"]["platform"] == "linux/riscv64"


def test_a_short_name_goes_to_docker_hub_with_this_machines_login():
    image = declare("docker", {}, "agency/box:1")[0]["Image"]
    assert (image["imageName"], image["registry"]) == ("docker.io/agency/box:1", {"server": "docker.io"})


@pytest.mark.parametrize(
    ("secrets", "options", "words"),
    [
        ({"REGISTRY_USERNAME": "robot"}, {}, "secret set acme REGISTRY_PASSWORD"),
        (LOGIN, {"with_sdk": False}, "hermes-stacks[images]"),
        (LOGIN, {"digest": "sha256:" + "ab" * 32}, "gave no digest"),
    ],
)
def test_nothing_is_written_without_a_pushed_image(secrets, options, words):
    seen, errors = declare("docker", secrets, **options)
    assert words in errors
    assert "Generation" not in seen


def test_the_sdk_is_imported_only_for_a_push():
    seen, _ = declare("docker", {}, None)
    assert "Generation" in seen
    assert not seen["imported"]
