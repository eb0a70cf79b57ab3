"""The broker's installation, which prepared hosts are lent so that not every test has to install it."""

from pathlib import Path

from hermes_stacks.assets import ROLES
from hermes_stacks.hermes.locks import BROKER_LOCK, broker_name
from tests.lab.cache import cached
from tests.lab.debian import prepared_image
from tests.lab.shell import run
from tests.lab.wheels import broker_wheels

PREFIX = f"/opt/hermes-stacks/broker/{broker_name()}"
# In a mount namespace, with the image, the wheels, the folder to fill and the lock. The image stays as it is.
_INSTALL = f"""set -e
for folder in tmp opt; do mount -t tmpfs tmpfs "$0/$folder"; done
mkdir -p "$0{PREFIX}"; mount --bind "$2" "$0{PREFIX}"; mount --bind "$1" "$0/mnt/lab/wheels"
chroot "$0" python3 -m venv {PREFIX}
cp "$3" "$2/requirements.txt"
chroot "$0" {PREFIX}/bin/pip install --quiet --no-cache-dir --no-deps --requirement {PREFIX}/requirements.txt
touch "$2/.complete"
chroot "$0" python3 -I - {PREFIX} shared finish {PREFIX} < {ROLES}/hermes_contents/files/contents.py
"""


def installed_broker() -> Path:
    wheels, image = broker_wheels(), prepared_image()

    def build(target: Path) -> None:
        alone = ("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child")
        run(
            *alone,
            "sh",
            "-c",
            _INSTALL,
            image,
            wheels,
            target,
            BROKER_LOCK,
            env={"PATH": "/usr/sbin:/usr/bin"},
        )

    return cached("broker-installed", (PREFIX, wheels.name, image.name), build)
