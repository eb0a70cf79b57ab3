"""How Hermes gets onto the host."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hermes_stacks.backends.base import Context, Role
from hermes_stacks.errors import Problem
from hermes_stacks.hermes.versions import KNOWN_SERIES, NEWEST_ON_PYPI, Hermes


@dataclass(frozen=True)
class Installation:
    command: str
    roles: list[Role]


def installation(context: Context, extras: Iterable[str], plugin: str | None) -> Installation:
    install, layout = context.stack.install, context.layout
    if not install:
        return Installation("hermes", [])
    if install.existing:
        return Installation(layout.expand(install.existing), [])
    extras = sorted(set(extras))
    prefix = f"{layout.software}/hermes/{'+'.join([install.release, *extras])}"
    variables = {"version": install.release, "extras": extras, "prefix": prefix}
    role = Role("hermes_pypi", variables, needs_root_unless=("python3", "-c", "import ensurepip"))
    return Installation(f"{prefix}/bin/hermes", [role])


def install_problems(context: Context) -> Iterator[Problem]:
    hermes, stack = context.hermes, context.stack
    if stack.install and stack.install.pypi and not Hermes(NEWEST_ON_PYPI).at_least(hermes.version):
        yield Problem("install.pypi", f"PyPI ends at {NEWEST_ON_PYPI}", "install a later one by its commit")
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
