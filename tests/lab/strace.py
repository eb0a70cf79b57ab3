"""strace, for the hosts that borrow it."""

from pathlib import Path

from tests.lab.cache import cached
from tests.lab.debian import download
from tests.lab.host import Host
from tests.lab.releases import DEFAULT_RELEASE

_ON_HOST = "/mnt/lab/strace"


def lent_strace() -> dict[str, Path]:
    return {
        _ON_HOST: cached("strace", (DEFAULT_RELEASE,), lambda to: download(DEFAULT_RELEASE, ["strace"], to))
    }


def install_strace(host: Host) -> None:
    host.run(f"command -v strace || dpkg -i {_ON_HOST}/libunwind8_*.deb {_ON_HOST}/strace_*.deb")
