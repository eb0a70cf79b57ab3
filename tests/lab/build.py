"""Everything that needs the network, done before a lab closes."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from tests.lab.apptainer import apptainer_prefix
from tests.lab.debian import base_image, repository
from tests.lab.machine import install_tools, unavailable
from tests.lab.packages import DEFAULT_RELEASE
from tests.lab.sandbox import sandbox_archive
from tests.lab.shell import LabError
from tests.lab.wheels import wheelhouse


def prepare(releases: Iterable[str] = (DEFAULT_RELEASE,), *, apptainer: bool = False) -> None:
    """Install the missing tools and build the missing images."""
    if reason := unavailable():
        raise LabError(reason)
    releases = tuple(releases)
    # Every user on a host must be able to read what is built.
    umask = os.umask(0o022)
    try:
        with ThreadPoolExecutor(max_workers=16) as pool:
            # These need none of the tools, so they go first.
            jobs = [pool.submit(apptainer_prefix)] if apptainer else []
            install_tools()
            jobs.append(pool.submit(sandbox_archive))
            for part in (base_image, repository, wheelhouse):
                jobs += [pool.submit(part, release) for release in releases]
            for job in jobs:
                job.result()
    finally:
        os.umask(umask)
