"""Everything that needs the network, done before a lab closes."""

import os
import platform
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from tests.lab import vm_image
from tests.lab.apptainer import apptainer_prefix
from tests.lab.broker import installed_broker
from tests.lab.browser import lent_browser
from tests.lab.conda import conda_mirror
from tests.lab.debian import base_image, npm_repository, repository
from tests.lab.machine import install_tools, unavailable
from tests.lab.newer_hermes import lent_newer_hermes
from tests.lab.packages import FORKY_PYTHON
from tests.lab.real_model import lent_model, lent_model_server
from tests.lab.registry import registry_files
from tests.lab.releases import DEFAULT_RELEASE, RELEASES, release_named
from tests.lab.sandbox import git_archive, sandbox_archive, shipped_archive
from tests.lab.shell import LabError
from tests.lab.strace import lent_strace
from tests.lab.wheels import (
    apprise_wheels,
    broker_wheels,
    extra_wheels,
    own_wheelhouse,
    provider_wheels,
    time_server_wheels,
    wheelhouse,
)


def prepare(
    releases: Collection[str] = (DEFAULT_RELEASE,),
    *,
    apptainer: bool = False,
    vm: bool = False,
    bare: bool = False,
) -> None:
    """Install the missing tools and build the missing images; with `bare`, only what a bare host needs."""
    if reason := unavailable():
        raise LabError(reason)
    if vm and platform.machine() != "x86_64":
        raise LabError("the virtual machine needs an x86-64 machine")
    suites = {release_named(name).suite for name in (DEFAULT_RELEASE, *releases)}
    # Every user on a host must be able to read what is built.
    umask = os.umask(0o022)
    try:
        with ThreadPoolExecutor(max_workers=16) as pool:
            # This needs none of the tools, so it goes first.
            jobs = [pool.submit(apptainer_prefix)] if apptainer else []
            install_tools(vm=vm)
            jobs += [pool.submit(wheelhouse), pool.submit(own_wheelhouse), pool.submit(broker_wheels)]
            jobs.append(pool.submit(apprise_wheels))
            jobs += [pool.submit(part, suite) for part in (base_image, repository) for suite in suites]
            jobs += (
                []
                if bare
                else map(
                    pool.submit,
                    (
                        sandbox_archive,
                        installed_broker,
                        extra_wheels,
                        provider_wheels,
                        time_server_wheels,
                        npm_repository,
                        lent_strace,
                    ),
                )
            )
            if set(releases) >= set(RELEASES):
                jobs += [pool.submit(registry_files), pool.submit(lent_newer_hermes)]
                jobs += [pool.submit(git_archive), pool.submit(lent_browser)]
                jobs += [pool.submit(shipped_archive, name) for name in ("sandbox", "desktop")]
                jobs.append(pool.submit(own_wheelhouse, FORKY_PYTHON))
                if shutil.which("micromamba"):
                    jobs += [pool.submit(lent_model_server), pool.submit(lent_model)]
            jobs += [pool.submit(conda_mirror)] if len(suites) > 1 else []
            if vm:
                jobs.append(pool.submit(vm_image.vm_image))
            for job in jobs:
                job.result()
    finally:
        os.umask(umask)
