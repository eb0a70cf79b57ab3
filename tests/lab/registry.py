"""Debian's docker-registry beside the lab's hosts, with TLS and a login, serving the sandbox image."""

import gzip
import hashlib
import itertools
import json
import shutil
import socket
import subprocess
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.lab import network, state
from tests.lab.cache import cached
from tests.lab.debian import download
from tests.lab.host import Host
from tests.lab.sandbox import SANDBOX_IMAGE, sandbox_archive
from tests.lab.shell import LabError, run

USERNAME, PASSWORD = "robot", 'lab p:w"d SeCrEt'
LOGIN = {"REGISTRY_USERNAME": USERNAME, "REGISTRY_PASSWORD": PASSWORD}
# All are the sandbox image. The last is what an engine asks a mirror of Docker Hub for.
IMAGES = (SANDBOX_IMAGE, "python:3.12-slim", "library/python:3.12-slim")
_PASSWORD_HASH = "$2b$04$sbjGGNpzx71cW735Xt1z5OdzPOE3FFumWvUNOiRVQNKCXgn2gVnaK"  # bcrypt
_RELEASE = "bookworm"  # It runs on this machine, whose C library may be as old.
_HISTORY = {"history": [{"created": "1970-01-01T00:00:00Z"}]}  # Podman 3 builds on no image without one
_MEDIA = "application/vnd.docker"


@dataclass(frozen=True)
class Registry:
    name: str
    """As it stands in an image reference. The port is 443."""
    address: str
    directory: Path

    @property
    def authority(self) -> Path:
        """The certificate of the CA that signed the registry's."""
        return self.directory / "ca.crt"

    @property
    def digest(self) -> str:
        """Of each of IMAGES."""
        return (self.directory / "storage/digest").read_text()

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text()

    def introduce_to(self, host: Host) -> None:
        """Have the host resolve and trust the registry. A running Docker must be restarted to see it."""
        own = f"/usr/local/share/ca-certificates/{self.name}.crt"
        host.run(
            f"set -e; echo {self.address} {self.name} >> /etc/hosts; install -D -m 644 /dev/stdin {own};"
            # Go's programs read this whole folder, so they need no ca-certificates.
            f"install -D -m 644 {own} /etc/ssl/certs/{self.name}.pem;"
            f"bundle=/etc/ssl/certs/ca-certificates.crt; [ ! -e $bundle ] || cat {own} >> $bundle",
            stdin=self.authority.read_text(),
        )


@contextmanager
def start_registry(*, login: bool = True) -> Iterator[Registry]:
    """A new registry with an address of its own. With `login`, it answers only USERNAME and PASSWORD."""
    files, registry = registry_files(), _new_registry()
    directory = registry.directory
    shutil.copytree(files / "storage", directory / "storage")
    _certify(registry)
    (directory / "htpasswd").write_text(f"{USERNAME}:{_PASSWORD_HASH}\n")
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(directory / "storage")}},
        "http": {"addr": f"{registry.address}:443", "tls": {"certificate": "tls.crt", "key": "tls.key"}},
        **({"auth": {"htpasswd": {"realm": "lab", "path": "htpasswd"}}} if login else {}),
    }
    (directory / "config.yml").write_text(json.dumps(config))
    run("ip", "address", "add", f"{registry.address}/32", "dev", network.BRIDGE)
    command = [str(files / "docker-registry"), "serve", "config.yml"]
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process,
    ):
        try:
            while not _listens(registry.address):
                if process.poll() is not None:
                    raise LabError(f"the registry did not start: {registry.log}")
                time.sleep(0.05)
            yield registry
        finally:
            process.terminate()


def _listens(address: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address, 443)) == 0


def _new_registry() -> Registry:
    for number in itertools.count(1):
        directory = state.current() / f"registry{number}"
        with suppress(FileExistsError):
            directory.mkdir()  # atomic, so parallel tests get different numbers
            break
    return Registry(f"{directory.name}.test", str(network.SUBNET[-1 - number]), directory)


def _certify(registry: Registry) -> None:
    new = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    authority = f"-subj /CN=ca.{registry.name} -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign"
    server = f"-subj /CN={registry.name} -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key"
    server += f" -addext subjectAltName=DNS:{registry.name},IP:{registry.address}"
    for options in (authority, f"{server} -addext basicConstraints=CA:FALSE"):
        run(*new.split(), *options.split(), cwd=registry.directory)


def registry_files() -> Path:
    """The program, and its storage with IMAGES."""
    archive = sandbox_archive()

    def build(target: Path) -> None:
        (debs := target / "debs").mkdir()
        download(_RELEASE, ["docker-registry"], debs)
        run("dpkg-deb", "--extract", *debs.glob("docker-registry_*.deb"), debs)
        shutil.copy(debs / "usr/bin/docker-registry", target)
        shutil.rmtree(debs)
        _store(archive, target / "storage")

    return cached(
        "registry", (_RELEASE, IMAGES, _HISTORY, archive.parent.name), build, option="--all-releases"
    )


def _store(archive: Path, storage: Path) -> None:
    """Lays the image out as the registry's file system driver does."""
    root = storage / "docker/registry/v2"

    def write(path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def blob(kind: str, content: bytes) -> dict[str, object]:
        digest = hashlib.sha256(content).hexdigest()
        write(root / f"blobs/sha256/{digest[:2]}/{digest}/data", content)
        return {"mediaType": f"{_MEDIA}.{kind}", "size": len(content), "digest": f"sha256:{digest}"}

    with tarfile.open(archive) as saved:
        members = {member.name: file.read() for member in saved if (file := saved.extractfile(member))}
    (entry,) = json.loads(members["manifest.json"])
    config = blob(
        "container.image.v1+json", json.dumps(json.loads(members[entry["Config"]]) | _HISTORY).encode()
    )
    layer = blob("image.rootfs.diff.tar.gzip", gzip.compress(members[entry["Layers"][0]], 1))
    kind = "distribution.manifest.v2+json"
    manifest = {"schemaVersion": 2, "mediaType": f"{_MEDIA}.{kind}", "config": config, "layers": [layer]}
    digest = str(blob(kind, json.dumps(manifest).encode())["digest"])
    for name, _, tag in (image.partition(":") for image in IMAGES):
        links = {f"_layers/{part['digest']}": str(part["digest"]) for part in (config, layer)}
        links |= {f"_manifests/revisions/{digest}": digest, f"_manifests/tags/{tag}/current": digest}
        for place, target in links.items():
            write(root / "repositories" / name / place.replace(":", "/") / "link", target.encode())
    write(storage / "digest", digest.encode())
