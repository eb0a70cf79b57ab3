"""A stack's account at a provider, joined with what its host knows."""

from collections.abc import Mapping
from datetime import UTC, datetime

from hermes_stacks.clouds import Access, Evidence, Leftover, client_for
from hermes_stacks.hosts.remote import claims, home
from hermes_stacks.hosts.site import Site


class CloudAccount:
    def __init__(self, backend: str, variables: Mapping[str, str]) -> None:
        self.client = client_for(backend, variables)

    def validate(self) -> Access:
        return self.client.validate()

    def exclusive_scopes(self, access: Access) -> list[str]:
        """What no second stack may use, in words."""
        noun = self.client.one_sandbox_per
        return [f"the {noun} {access.scope}"] if noun and access.scope else []

    def leftovers(self, site: Site, *, exclusive: bool) -> list[Leftover]:
        site, _ = site.resolved()
        if not (record := site.call(claims.record_of, site.policy, site.owner)):
            return self.client.leftovers(Evidence())
        paths = {f"{record['paths']['home']}/{name}": name for name in self.client.evidence_files}
        files = {paths[path]: file["text"] for path, file in site.call(home.read, list(paths)).items()}
        return self.client.leftovers(Evidence(files, datetime.fromtimestamp(record["since"], UTC), exclusive))

    def describe(self, leftovers: list[Leftover]) -> list[str]:
        lines = [
            f"  {left.description}: {'`purge` deletes it' if left.ours else left.reason}"
            for left in leftovers
        ]
        heading = ["Left at the provider, and perhaps still billed:"] if lines else []
        return [*heading, *lines, *filter(None, [self.client.blind_spot])]
