"""A host's name, address and keys, as both the host and the lab's ssh know them."""

import itertools
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.lab import network, state
from tests.lab.shell import run

# The README's example names a real provider, and the proof asks the model. On a lab host that is loopback.
_PROVIDERS = "127.0.0.1 openrouter.ai"
ADMIN_IDS = "1000:1000"
SSH_CONFIG = """\
Host {name}
    HostName {address}
    User admin
    IdentityFile {directory}/id_ed25519
    IdentitiesOnly yes
    UserKnownHostsFile {directory}/known_hosts
    StrictHostKeyChecking yes
    # The defaults cost the tests a hundredth of their time.
    KexAlgorithms curve25519-sha256
    Ciphers aes128-gcm@openssh.com
"""


@dataclass(frozen=True)
class Identity:
    number: int
    name: str
    address: str
    directory: Path
    ssh_config: Path
    key_file: Path
    host_key: str

    def write_to(self, root: Path) -> None:
        """Put the host's side of this identity into a root file system."""
        files = {
            "etc/hostname": self.name,
            "etc/hosts": f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {self.name}\n{_PROVIDERS}",
            "etc/machine-id": uuid.uuid4().hex,
            "etc/lab-address": f"{self.address}/{network.SUBNET.prefixlen}",
            "etc/ssh/ssh_host_ed25519_key.pub": self.host_key,
            "root/.ssh/authorized_keys": _public(self.key_file),
            "home/admin/.ssh/authorized_keys": _public(self.key_file),
        }
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(f"{content}\n")
            (root / path).chmod(0o644)
        shutil.copy(self.directory / "host_key", root / "etc/ssh/ssh_host_ed25519_key")
        run("chown", "-R", ADMIN_IDS, root / "home/admin/.ssh")


@contextmanager
def new_identity() -> Iterator[Identity]:
    lab = state.current()
    number = _claim_number(lab)
    name, address = f"lab{number}", network.host_address(number)
    directory, ssh_config = lab / "hosts" / name, lab / "ssh_config.d" / f"{name}.conf"
    key_file = directory / "id_ed25519"
    for key in (key_file, directory / "host_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key)
    host_key = _public(directory / "host_key")
    (directory / "known_hosts").write_text(f"{address} {host_key}\n")
    # Every ssh in the lab reads this directory, so the file must appear whole.
    draft = directory / "ssh_config"
    draft.write_text(SSH_CONFIG.format(name=name, address=address, directory=directory))
    draft.chmod(0o644)
    draft.rename(ssh_config)
    try:
        yield Identity(number, name, address, directory, ssh_config, key_file, host_key)
    finally:
        ssh_config.unlink()


def _claim_number(lab: Path) -> int:
    # mkdir is atomic across processes. The directory outlives its host, so no name is used twice.
    numbers = itertools.count(1)
    while True:
        number = next(numbers)
        try:
            (lab / "hosts" / f"lab{number}").mkdir()
        except FileExistsError:
            continue
        return number


def _public(key: Path) -> str:
    return key.with_suffix(".pub").read_text().strip()
