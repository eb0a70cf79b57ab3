"""Container images for sandboxes, in the format of `docker save`."""

import hashlib
import io
import json
import platform
import re
import shlex
import tarfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hermes_stacks.assets import TEMPLATES
from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.debian import FAST_DPKG, mmdebstrap
from tests.lab.releases import DEFAULT_RELEASE
from tests.lab.shell import run
from tests.lab.wheels import download_wheels

SANDBOX_IMAGE = "hermes-lab/sandbox:1"
KIT = "/opt/kit/bin"
DEFAULTS = {
    "Env": [f"PATH={KIT}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
    "Cmd": ["bash"],
}
# No test needs these, and every test that loads the image would pay for them.
UNUSED = (
    "usr/lib/*/gconv usr/lib/*/perl-base usr/bin/perl* usr/share/zoneinfo var/lib/dpkg var/cache/* "
    "usr/lib/python3.*/test usr/lib/python3.*/pydoc_data"
)
OPTIONS = ("--skip=output/dev", f'--customize-hook=cd "$1" && rm -r {UNUSED}')


def sandbox_archive() -> Path:
    """The archive of `hermes-lab/sandbox:1`, for Docker, Podman and Apptainer."""
    recipe = (SANDBOX_IMAGE, DEFAULTS, OPTIONS, FAST_DPKG, packages.SANDBOX)
    return cached("sandbox", recipe, _build) / "sandbox.tar"


def git_archive() -> Path:
    """The same with git and ssh."""
    wanted = (*packages.SANDBOX, "ca-certificates", "git", "openssh-client")
    build = partial(_build, wanted=wanted)
    return cached("sandbox-git", (DEFAULTS, OPTIONS, wanted), build, option="--all-releases") / "sandbox.tar"


def shipped_archive(name: str) -> Path:
    """What images/NAME/Dockerfile makes, but on Debian's Python, since its base image is out of reach."""
    recipe = (TEMPLATES / f"images/{name}/Dockerfile").read_text().replace("\\\n", " ")
    (listed,) = re.findall(r"--no-install-recommends (.*?) &&", recipe)
    steps = ["rm /usr/lib/python3*/EXTERNALLY-MANAGED", *re.findall(r"(?m)^RUN (?!apt-get)(.*)", recipe)]
    options = ["--skip=output/dev"]
    if pins := re.findall(r"\S+==\S+", recipe):
        tags = [f"--platform=manylinux_2_{minor}_{platform.machine()}" for minor in (28, 31, 34, 35, 39)]
        options.append(f"--customize-hook=sync-in {download_wheels(f'image-{name}', *tags, *pins)} /tmp")
    script = "; ".join(["set -e", "export PIP_NO_INDEX=1 PIP_FIND_LINKS=/tmp", *steps, "rm -f /tmp/*.whl"])
    options.append(f'--customize-hook=chroot "$1" env -i PATH=/usr/bin sh -c {shlex.quote(script)}')
    build = partial(_build, wanted=("apt", "python3-pip", *listed.split()), options=options)
    return (
        cached(f"image-{name}", (DEFAULTS, listed, options), build, option="--all-releases") / "sandbox.tar"
    )


def _build(target: Path, wanted: Sequence[str] = packages.SANDBOX, options: Sequence[str] = OPTIONS) -> None:
    layer = target / "layer.tar"
    mmdebstrap(DEFAULT_RELEASE, layer, "essential", wanted, *options)
    with layer.open("rb") as file:
        layer_digest = hashlib.file_digest(file, "sha256").hexdigest()
    config = json.dumps(
        {
            "architecture": run("dpkg", "--print-architecture").strip(),
            "os": "linux",
            "created": "1970-01-01T00:00:00Z",
            "config": DEFAULTS,
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{layer_digest}"]},
        }
    ).encode()
    config_name = f"{hashlib.sha256(config).hexdigest()}.json"
    layer_name = f"{layer_digest}.tar"
    manifest = [{"Config": config_name, "RepoTags": [SANDBOX_IMAGE], "Layers": [layer_name]}]
    with tarfile.open(target / "sandbox.tar", "w") as archive:
        _add(archive, "manifest.json", json.dumps(manifest).encode())
        _add(archive, config_name, config)
        archive.add(layer, layer_name)
    layer.unlink()


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))
