"""How Hermes, and the backend's plugin, get onto the host."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hermes_stacks.backends.base import Context, Role
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.versions import (
    KNOWN_SERIES,
    NEWEST_ON_PYPI,
    PLUGIN_COMMITS,
    PLUGIN_REPOSITORY,
    REPOSITORY,
    Hermes,
)
from hermes_stacks.spec.install import GitSource, Install
from hermes_stacks.trees import Tree

_HAS_INSTALLER_NEEDS = "command -v git && command -v curl && /sbin/ldconfig -p | grep -q libatomic"
# As hermes_pypi looks. Any of these can run Hermes, or can install our own Python, without root.
_HAS_PYTHON = (
    "for python in /usr/bin/python3 python3.13 python3.12 python3.11 python3; do "
    "$python -I -c 'import ensurepip, sys; assert sys.version_info >= (3, 9)' && exit; done"
)


@dataclass(frozen=True)
class Installation:
    command: str
    roles: list[Role]


def _git_role(name: str, source: GitSource, variables: Tree, probe: str) -> Role:
    """`variables` has the defaults for what `source` leaves out."""
    stated = source.model_dump(include={"commit", "url", "archive", "branch"}, exclude_none=True)
    return Role(
        name,
        variables | stated,
        uploads=("archive",) if source.archive else (),
        needs_root_unless=("sh", "-c", probe),
    )


def _hermes(context: Context, install: Install, extras: list[str]) -> Installation:
    layout = context.layout
    if install.existing:
        return Installation(layout.expand(install.existing), [])
    prefix = f"{layout.software}/hermes/{'+'.join([install.commit or install.release, *extras])}"
    variables: Tree = {"extras": extras, "prefix": prefix, "shared": bool(layout.account)}
    if install.commit:
        variables |= {"url": REPOSITORY}
        role = _git_role("hermes_source", install, variables, _HAS_INSTALLER_NEEDS)
        return Installation(f"{prefix}/hermes-agent/.hermes/bin/hermes", [role])
    variables |= {"version": install.release}
    role = Role("hermes_pypi", variables, needs_root_unless=("sh", "-c", _HAS_PYTHON))
    return Installation(f"{prefix}/bin/hermes", [role])


def installation(context: Context, extras: Iterable[str], plugin: str | None) -> Installation:
    install, layout = context.stack.install, context.layout
    if not install:
        return Installation("hermes", [])
    hermes = _hermes(context, install, sorted(set(extras)))
    if not plugin:
        return hermes
    variables = {"name": plugin, "home": layout.home, "protected": bool(layout.account)}
    variables |= {"url": PLUGIN_REPOSITORY, "commit": PLUGIN_COMMITS[plugin]}
    role = _git_role("hermes_plugin", install.plugin, variables, "command -v git")
    return Installation(hermes.command, [*hermes.roles, replace(role, identified_by=("name",))])


def install_problems(context: Context) -> Iterator[Problem]:
    hermes, stack = context.hermes, context.stack
    if stack.install and stack.install.pypi and not Hermes(NEWEST_ON_PYPI).at_least(hermes.version):
        yield Problem("install.pypi", f"PyPI ends at {NEWEST_ON_PYPI}", "install a later one by its commit")
    elif stack.install and stack.install.commit and Hermes(NEWEST_ON_PYPI).at_least(hermes.version):
        yield Problem(
            "install.commit",
            f"the installer of Hermes {hermes.version} cannot be pointed at a source",
            f'write {{pypi: "{NEWEST_ON_PYPI}"}}, or pin a later version',
        )
    elif not hermes.is_known:
        known = ", ".join(f"{major}.{minor}" for major, minor in KNOWN_SERIES)
        yield Problem(
            "install",
            f"what Hermes {hermes.version} reads is not known to this version of hermes-stacks",
            f"pin a release of {known}",
        )
    elif hermes.cannot_start(stack.backend):
        yield Problem(
            "install", f"Hermes {hermes.version} cannot start {stack.backend}", "pin another version"
        )
