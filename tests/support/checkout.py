"""A bare lab host on which someone has just cloned this repository."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.lab import start_host
from tests.lab.packages import PYTHON
from tests.lab.releases import DEFAULT_RELEASE
from tests.lab.wheels import own_wheelhouse
from tests.support.project import checked

ROOT = Path(__file__).parents[2]
_SHELL = """set -e
export PATH=$PATH:/mnt/pulumi:/mnt/tools UV_FIND_LINKS=/mnt/wheels UV_OFFLINE=1
export PIP_FIND_LINKS='/mnt/wheels /mnt/lab/wheels'
"""
_COMMIT_A_COPY = """set -e
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -xC "$0"
cd "$0"; git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm all
chmod -R a+rX .
"""


class Newcomer:
    def __init__(self, host, user):
        self.host, self.user = host, user
        self.home = "/root" if user == "root" else f"/home/{user}"

    def snapshot(self):
        return self.host.snapshot()

    def run(self, script, expect=0, stdin=""):
        """In the clone."""
        return checked(
            self.host.run(f"{_SHELL}cd clone\n{script}", user=self.user, stdin=stdin, check=False), expect
        )


@contextmanager
def newcomer(user, lend=None, release=DEFAULT_RELEASE, python=PYTHON):
    """The host is lent the engine and the wheels, which a machine with a network would download."""
    with tempfile.TemporaryDirectory() as origin:
        subprocess.run(["sh", "-c", _COMMIT_A_COPY, origin], cwd=ROOT, check=True)
        lent = {"/mnt/origin": Path(origin), "/mnt/wheels": own_wheelhouse(python)}
        lent |= {
            "/mnt/tools/uv": Path(shutil.which("uv")),
            "/mnt/pulumi": Path(shutil.which("pulumi")).parent,
        }
        with start_host(release, lend=lent | (lend or {})) as host:
            host.run("apt-get -qq update; apt-get -qq install git; git config --system safe.directory '*'")
            host.run("rm -f .bashrc .bash_logout .profile; git clone -q /mnt/origin clone", user=user)
            yield Newcomer(host, user)
