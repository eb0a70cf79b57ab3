"""A stack's account at a provider, joined with what its host knows."""

import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from hermes_stacks.clouds import client_for
from hermes_stacks.clouds.interface import Access, Evidence, Leftover
from hermes_stacks.host_agent.update import claims, home
from hermes_stacks.hosts.stack_host import StackHost


class CloudAccount:
    def __init__(self, backend: str, variables: Mapping[str, str]) -> None:
        self.client = client_for(backend, variables)
        self._hermes_endpoint = variables.get(self.client.endpoint_variable)

    @property
    def detour(self) -> str | None:
        """A warning if we talk to another address than Hermes will, and otherwise None."""
        name = self.client.endpoint_variable
        if os.environ.get(name, "") in ("", self._hermes_endpoint):
            return None
        return f"{name} is set on this machine, so hermes-stacks asks another address than Hermes will use."

    def scopes(self, access: Access) -> list[str]:
        """Lists in words where the stack's sandboxes go at the provider."""
        return [f"the {self.client.scope_kind} {access.scope}"] if access.scope else []

    def exclusive_scopes(self, access: Access, *, exclusive: bool) -> list[str]:
        """Lists the scopes that no second stack may use."""
        return self.scopes(access) if exclusive or self.client.has_one_sandbox else []

    def evidence(self, site: StackHost) -> Evidence:
        site, _ = site.resolved()
        if not (record := site.call(claims.record_of, site.policy, site.owner)):
            return Evidence()
        paths = {f"{record['paths']['home']}/{name}": name for name in self.client.evidence_files}
        files = {paths[path]: file["text"] for path, file in site.call(home.read, list(paths)).items()}
        return Evidence(files, datetime.fromtimestamp(record["since"], UTC))

    def leftovers(self, site: StackHost, *, exclusive: bool) -> list[Leftover]:
        return self.client.leftovers(replace(self.evidence(site), dedicated=exclusive))

    def describe(self, leftovers: list[Leftover], *, purgeable: bool = True) -> list[str]:
        def fate(left: Leftover) -> str:
            if not purgeable:
                return ""
            return ": `purge` deletes it" if left.ours else f": it stays, since {left.reason}"

        lines = [f"  {left.description}{fate(left)}" for left in leftovers]
        heading = [f"Left in the {self.client.scope_kind}, and perhaps still billed:"] if lines else []
        return [*heading, *lines, *filter(None, [self.client.blind_spot])]
