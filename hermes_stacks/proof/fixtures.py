"""What checks, and users' own tests, are given."""

import secrets
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest
from testinfra.host import Host

from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof import shells
from hermes_stacks.proof.catalogue import fail
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.sandbox_facts import SandboxFacts
from hermes_stacks.proof.subject import Subject

if TYPE_CHECKING:
    import fabric

SUBJECT = pytest.StashKey[Subject]()
ONLY_CHECKS = pytest.StashKey[bool]()
"""Set in a proof, where no user's test runs that might change the host."""


def _entered(config: pytest.Config, *options: str) -> Host:
    site = config.stash[SUBJECT].site
    if ONLY_CHECKS in config.stash:
        return shells.lasting_shell(site, site.entered(options))
    return shells.shell_on(site, lambda command: site.entered([*options, *command]))


@pytest.fixture(scope="session")
def subject(pytestconfig: pytest.Config) -> Subject:
    return pytestconfig.stash[SUBJECT]


@pytest.fixture(scope="session")
def plan(subject: Subject) -> Plan:
    return subject.plan


@pytest.fixture
def nonce() -> str:
    """A name that nothing else has."""
    return f".hermes-stacks-{secrets.token_hex(6)}"


@pytest.fixture(scope="session")
def host(pytestconfig: pytest.Config, subject: Subject) -> Host:
    """A shell on Hermes's host: as root for a dedicated account, else as you."""
    if ONLY_CHECKS in pytestconfig.stash:
        return shells.lasting_shell(subject.site)
    return shells.shell_on(subject.site, subject.site.as_admin)


@pytest.fixture(scope="session")
def account(pytestconfig: pytest.Config, subject: Subject) -> Host:
    """A shell on Hermes's host, as the stack's account and with Hermes's environment, outside the wall."""
    if (enter := f"{subject.site.policy}/enter") not in subject.observed.files:
        fail(f"{enter} is missing, so nothing can run as Hermes does. Run `up`.")
    return _entered(pytestconfig, "--outside")


@pytest.fixture(scope="session")
def wall(pytestconfig: pytest.Config, account: Host) -> Host:
    """A shell behind Hermes's wall, with the access of a program that Hermes was tricked into running."""
    return _entered(pytestconfig)


@pytest.fixture(scope="session")
def worker(request: pytest.FixtureRequest, subject: Subject) -> Host:
    """A shell on the machine that runs the commands, as their account, outside the sandbox."""
    if ONLY_CHECKS in request.config.stash and not subject.target:
        return request.getfixturevalue("account")
    site = subject.target or subject.site
    return shells.shell_on(site, site.as_account)


@pytest.fixture(scope="session")
def target(subject: Subject) -> Host:
    """A shell on the machine that runs the commands, as its administrator."""
    site = subject.target or subject.site
    return shells.shell_on(site, site.as_admin)


def _fabric_connection(site: StackHost) -> Iterator["fabric.Connection"]:
    from hermes_stacks.hosts.fabric_session import SharedConnection  # Fabric is slow to import

    with SharedConnection(site.host) as opened:
        yield opened


@pytest.fixture(scope="session")
def connection(subject: Subject) -> Iterator["fabric.Connection"]:
    """Fabric's connection to Hermes's host, as the stack's login."""
    yield from _fabric_connection(subject.site)


@pytest.fixture(scope="session")
def target_connection(subject: Subject) -> Iterator["fabric.Connection"]:
    """Fabric's connection to the machine that runs the commands, as its login."""
    yield from _fabric_connection(subject.target or subject.site)


@pytest.fixture(scope="session")
def hermes_lacks(subject: Subject, account: Host) -> str:
    """The reason why Hermes cannot be asked, or "" if it can."""
    plugin = subject.plan.sandbox.plugin
    if not subject.hermes:
        return "Hermes is not installed on the host"
    if plugin and not account.file(f"{subject.plan.layout.home}/plugins/{plugin}/plugin.yaml").exists:
        return f"Hermes's {plugin} plugin is not installed"
    return ""


def promises_hermes(plan: Plan) -> bool:
    """Returns whether a missing Hermes or plugin fails a check instead of skipping it.

    A stack promises what it installs, and also our plugin on a host that has a Hermes.
    """
    return bool(plan.stack.install or (plan.sandbox.plugin_is_ours and plan.context.host_version))


def excuse(subject: Subject, lack: str) -> None:
    if lack and promises_hermes(subject.plan):
        fail(lack)
    if lack:
        pytest.skip(lack)


@pytest.fixture(scope="session")
def hermes(subject: Subject, hermes_lacks: str) -> Iterator[HermesTools]:
    excuse(subject, hermes_lacks)
    with HermesTools(subject) as tools:
        yield tools


@pytest.fixture(scope="session")
def sandbox(request: pytest.FixtureRequest, subject: Subject, hermes_lacks: str) -> Host:
    """A sandbox of the stack's kind, beside the client's own, entered through Hermes's terminal tool."""
    plan = subject.plan
    if plan.stack.is_cloud:
        pytest.skip("a cloud sandbox costs money; only the check cloud.live enters one")
    if hermes_lacks and plan.sandbox.without_hermes and not promises_hermes(plan):
        return shells.shell_without_hermes(subject.site, plan.sandbox.without_hermes)
    tools: HermesTools = request.getfixturevalue("hermes")
    # Hermes 0.19 makes a weaker container when a file tool comes first, so that is what gets proven.
    tools.read_file("/etc/passwd")
    return shells.shell_through_hermes(tools)


@pytest.fixture(scope="session")
def sandbox_facts(sandbox: Host) -> SandboxFacts:
    return SandboxFacts.of(sandbox)
