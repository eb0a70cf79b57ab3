"""Finds a user's Hermes on a host, or reads its zip."""

import inspect
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hermes_stacks.adopt.backup_zip import BackupZip
from hermes_stacks.adopt.home import Home
from hermes_stacks.errors import StackError, UsageError, printable
from hermes_stacks.hermes.versions import NEWEST, NEWEST_ON_PYPI, Hermes
from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.in_hermes import adapters
from hermes_stacks.hosts.other_user import site_of_user
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from hermes_stacks.trees import Tree

_PRINT_DEFAULTS = 'import json\nprint(json.dumps(Installed(*sys.argv[1:])["default_config"], default=str))'


@dataclass(frozen=True)
class Found:
    homes: list[Home]
    """The one that was asked for, and then its profiles."""
    hermes: Tree = field(default_factory=dict)
    """As `installed` in host_agent/adopt/existing.py has it. Empty where there is none."""
    user: str = ""
    user_home: str = ""

    @property
    def defaults(self) -> Tree:
        """Hermes's default settings. Empty if it could not be asked."""
        with suppress(ValueError):
            return dict(json.loads(self.hermes.get("answer", "").strip().rpartition("\n")[2]))
        return {}

    @property
    def version(self) -> str:
        """The version of the Hermes that was found.

        Without a Hermes to ask, it is the first release that we can install and that knows the home's files.
        """
        stamp = self.homes[0].config.get("_config_version")
        stamp = stamp if isinstance(stamp, int) else 0
        able = (each for each in (NEWEST_ON_PYPI, NEWEST) if stamp <= Hermes(each).config_version)
        if not (version := self.hermes.get("version") or next(able, "")):
            raise UsageError(
                f"config.yaml has _config_version {stamp}, so it is from a Hermes after {NEWEST}, which "
                "hermes-stacks does not know. Upgrade hermes-stacks."
            )
        return str(version)


def _program() -> str:
    return f"{inspect.getsource(adapters)}\n{_PRINT_DEFAULTS}"


def on_host(host: Host, user: str | None, home: str | None) -> tuple[StackHost, Found]:
    site = site_of_user(host, user)
    try:
        seen = site.call(existing.survey, user, home, _program())
    except StackError as error:
        raise StackError(printable(str(error))) from None
    if "refusal" in seen:
        advice = "Name its user with --user, or its folder with --home."
        raise UsageError(f"On {host}: {printable(seen['refusal'])} {advice}")
    if seen["hermes"] and not (hermes := Hermes(seen["hermes"]["version"])).is_known:
        cure = "Upgrade hermes-stacks" if hermes.at_least(NEWEST) else "Run `hermes update` first"
        raise UsageError(f"{host} has Hermes {hermes.version}, which hermes-stacks does not know. {cure}.")
    homes = [
        Home(**each | {"files": {name: text.encode("latin-1") for name, text in each["files"].items()}})
        for each in seen["homes"]
    ]
    return site, Found(homes, seen["hermes"], seen["user"], seen["user_home"])


def in_zip(path: Path) -> Found:
    """Reads a Hermes home from a backup zip.

    A zip lacks Hermes's defaults, so they come from a Hermes of the same series on this machine, if any.
    """
    archive = BackupZip(path)
    found = Found([Home(str(path), archive.settings_files(), archive.names)])
    version = found.version
    here = site_of_user(Host(address="local"), None).call(existing.installed, _program())
    if here and Hermes(here["version"]).series == Hermes(version).series:
        return Found(found.homes, {"version": version, "answer": here["answer"]})
    return found
