"""Finds what on a host would make a provider's SDK pass over the stack's credential."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from hermes_stacks.backends.cloud import CloudBackend
from hermes_stacks.errors import StackError
from hermes_stacks.hermes.compare import parse_env
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan

_MANAGED = "HERMES_MANAGED_DIR"
# As the account, so that it follows the links, and meets the permissions, that Hermes would.
_LOOK = """
import json, os, sys
names, paths = json.load(sys.stdin)
readable = [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]
files = {path: open(path, errors="replace").read(2**20) for path in readable}
print(json.dumps([{n: os.environ[n] for n in names if n in os.environ}, os.getcwd(), files]))
"""


@dataclass(frozen=True, repr=False)
class _View:
    environment: dict[str, str]
    directory: str
    files: dict[str, str]

    @classmethod
    def of(cls, site: StackHost, python: str, names: Sequence[str], paths: Sequence[str]) -> Self:
        command = site.entered([python, "-I", "-S", "-c", _LOOK])
        result = connection.run(site.host, command, json.dumps([names, paths]).encode())
        if result.status:
            raise StackError(f"The stack's launcher does not work on {site.host}. Run `up` to repair it.")
        return cls(*json.loads(result.stdout.splitlines()[-1]))


def rivals(
    backend: CloudBackend, plan: Plan, site: StackHost, python: str, own: Mapping[str, str]
) -> list[str]:
    """Lists the settings on the host that would override the stack's credential.

    The sentences name variables and files, never values. `own` is the stack's .env, as on the host.
    """
    own_path, modal_file = f"{plan.layout.home}/.env", f"{plan.layout.account_home}/.modal.toml"
    wanted = {name: own.get(name, "") for name in backend.credentials}
    wanted |= {name: plan.sandbox.env.get(name, "") for name in backend.steering}

    start = _View.of(site, python, [*wanted, _MANAGED], [modal_file])
    managed = f"{(start.environment | dict(own)).get(_MANAGED) or '/etc/hermes'}/.env"
    folders = [PurePosixPath(start.directory), *PurePosixPath(start.directory).parents]
    searches = [[str(folder / name) for folder in folders] for name in backend.working_directory_files]
    stronger = [[managed], *searches]
    # Hermes takes from these only what .env leaves unset.
    weaker = f"{plan.layout.home}/.op.env"
    files = _View.of(site, python, [], [weaker, *(path for paths in stronger for path in paths)]).files

    def against(source: str, values: Mapping[str, str]) -> Iterator[str]:
        for name in sorted(wanted.keys() & values.keys()):
            if values[name] != wanted[name]:
                yield f"{source} sets {name}"

    def unset(values: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in values.items() if name not in own}

    found = [
        *against(own_path, own),
        *against("the login's environment", unset(start.environment)),
        *against(weaker, unset(parse_env(files.get(weaker, "")))),
    ]
    for paths in stronger:
        if nearest := next((path for path in paths if path in files), None):
            found += against(nearest, parse_env(files[nearest]))
    if "MODAL_CONFIG_PATH" in wanted and not own.get("MODAL_CONFIG_PATH") and modal_file in start.files:
        found.append(f"{modal_file} is read, because {own_path} no longer turns it off")
    return list(dict.fromkeys(found))
