"""How Hermes, and the backend's plugin, get onto the host."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hermes_stacks.backends.base import Context, Role
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.extras import extras_and_packages
from hermes_stacks.hermes.locks import WITHOUT_WHEELS, release_name
from hermes_stacks.hermes.versions import (
    NEWEST,
    NEWEST_ON_PYPI,
    PLUGIN_COMMITS,
    PLUGIN_REPOSITORY,
    RELEASES,
    REPOSITORY,
    Hermes,
)
from hermes_stacks.hermes.vocabulary import EXTRAS_OF_19
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.install import GitSource, Install
from hermes_stacks.trees import Tree

_HAS_INSTALLER_NEEDS = "command -v git && command -v curl && /sbin/ldconfig -p | grep -q libatomic"
# As hermes_venv looks. Any of these can run Hermes, or can install our own Python, without root.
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
    stated = source.model_dump(include={"commit", "url", "archive"}, exclude_none=True)
    return Role(
        name,
        variables | stated,
        uploads=("archive",) if source.archive else (),
        needs_root_unless=("sh", "-c", probe),
    )


def _hermes(context: Context, install: Install, wanted: set[str]) -> Installation:
    layout = context.layout
    if install.existing:
        return Installation(layout.expand(install.existing), [])
    commit = install.commit or RELEASES.get(install.version or "")
    is_newest_on_pypi = not commit and install.release == NEWEST_ON_PYPI
    extras, packages = extras_and_packages(wanted, is_newest_on_pypi=is_newest_on_pypi)
    release = commit or release_name(install.release)
    name = "+".join([release, *(sorted(wanted) if packages else extras)])
    if len(name) > 200:  # near the longest name of a folder
        name = f"{release}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    prefix = f"{layout.software}/hermes/{name}"
    variables: Tree = {"extras": extras, "prefix": prefix, "shared": bool(layout.account)}
    if commit:
        variables |= {"url": REPOSITORY, "commit": commit}
        role = _git_role("hermes_source", install, variables, _HAS_INSTALLER_NEEDS)
        return Installation(f"{prefix}/hermes-agent/.hermes/bin/hermes", [role])
    variables |= {"version": install.release} | ({"packages": packages} if packages else {})
    role = Role("hermes_pypi", variables, needs_root_unless=("sh", "-c", _HAS_PYTHON))
    return Installation(f"{prefix}/bin/hermes", [role])


def installation(context: Context, extras: Iterable[str], plugin: str | None) -> Installation:
    install, layout = context.stack.install, context.layout
    if not install:
        return Installation("hermes", [])
    hermes = _hermes(context, install, {*extras, *install.extras})
    if not plugin:
        return hermes
    variables = {"name": plugin, "home": layout.home, "protected": bool(layout.account)}
    variables |= {"url": PLUGIN_REPOSITORY, "commit": PLUGIN_COMMITS[plugin]}
    role = _git_role("hermes_plugin", install.plugin, variables, "command -v git")
    return Installation(hermes.command, [*hermes.roles, replace(role, identified_by=("name",))])


def _source_problems(install: Install) -> Iterator[Problem]:
    version = install.release
    is_on_pypi = Hermes(NEWEST_ON_PYPI).at_least(version)
    for extra in install.extras if version == NEWEST_ON_PYPI else ():
        if extra not in EXTRAS_OF_19:  # pip would only warn
            yield Problem(
                "install.extras", f"Hermes {version} has no `{extra}`", suggest(extra, EXTRAS_OF_19)
            )
        elif extra in WITHOUT_WHEELS:
            yield Problem(
                "install.extras", f"`{extra}` has a package that would have to be built", "remove it"
            )
    if install.pypi and not is_on_pypi:
        fix = (
            f'write {{version: "{version}"}}' if version in RELEASES else "install a later one by its commit"
        )
        yield Problem("install.pypi", f"PyPI ends at {NEWEST_ON_PYPI}", fix)
    elif install.pypi and version != NEWEST_ON_PYPI:
        yield Problem(
            "install.pypi",
            f"hermes-stacks has no hashes for the packages of Hermes {version}",
            f'write {{pypi: "{NEWEST_ON_PYPI}"}}, or install it yourself and name it as `existing`',
        )
    elif is_on_pypi and (install.commit or install.url or install.archive):
        yield Problem(
            f"install.{'commit' if install.commit else 'url' if install.url else 'archive'}",
            f"the installer of Hermes {version} cannot be pointed at a source",
            f'write {{pypi: "{NEWEST_ON_PYPI}"}}, or pin a later version',
        )
    elif not (install.pypi or install.commit or install.existing or version in RELEASES):
        own = "name your own as `existing`" if is_on_pypi else f"add the full hash of v{version} as `commit`"
        yield Problem(
            "install.version",
            f"hermes-stacks does not know where to get Hermes {version}",
            f"{own}, or choose one of {', '.join(RELEASES)}",
        )


def install_problems(context: Context) -> Iterator[Problem]:
    hermes, install = context.hermes, context.stack.install
    if install and (found := list(_source_problems(install))):
        yield from found
    elif not hermes.is_known and (install is None or not install.untested):
        fix = f"pin {Hermes(NEWEST).series}, or add `untested: true`"
        if not install:
            fix = (
                "add `hermes:install: {untested: true}` to go on with the host's Hermes, "
                f'or `hermes:install: {{version: "{NEWEST}"}}` to give the stack its own'
            )
        yield Problem("install", f"hermes-stacks has not been tested with Hermes {hermes.series}", fix)
    elif hermes.cannot_start(backend := context.stack.backend):
        yield Problem("install", f"Hermes {hermes.version} cannot start {backend}", "pin another version")
