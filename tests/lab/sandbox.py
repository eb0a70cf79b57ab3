"""A container image for sandboxes, in the format of `docker save`."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from tests.lab import packages
from tests.lab.cache import cached
from tests.lab.debian import FAST_DPKG, mmdebstrap
from tests.lab.releases import DEFAULT_RELEASE
from tests.lab.shell import run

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


def _build(target: Path) -> None:
    layer = target / "layer.tar"
    mmdebstrap(DEFAULT_RELEASE, layer, "essential", packages.SANDBOX, *OPTIONS)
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
