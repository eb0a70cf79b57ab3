"""A provider's credential, proven before anything is written. Deleting it lists what may still be billed."""

from hermes_stacks.errors import StackError
from hermes_stacks.resources.engine_link import show_progress, warn
from hermes_stacks.resources.provider import Drift, Provider, site_of
from hermes_stacks.trees import Tree


class CredentialProvider(Provider):
    outputs = ("access", "exclusive_scopes")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        from hermes_stacks.clouds.account import CloudAccount  # httpx is slow to import

        show_progress(inputs["urn"], "Asking the provider")
        account = CloudAccount(inputs["backend"], inputs["variables"] | inputs["secrets"])
        access = account.validate()
        return {"access": access.description, "exclusive_scopes": account.exclusive_scopes(access)}

    def observe(self, state: Tree) -> Drift:
        """A refusal is drift and no error, or an expired credential could never be replaced."""
        from hermes_stacks.clouds import RefusedError
        from hermes_stacks.clouds.account import CloudAccount

        try:
            CloudAccount(state["backend"], state["variables"] | state["secrets"]).validate()
        except RefusedError as error:
            return {"the credential": f"is refused. {error}"}
        return {}

    def remove(self, state: Tree) -> None:
        from hermes_stacks.clouds.account import CloudAccount

        account = CloudAccount(state["backend"], state["variables"] | state["secrets"])
        try:
            lines = account.describe(account.leftovers(site_of(state), exclusive=state["exclusive"]))
        except StackError as error:
            lines = [f"What Hermes left at the provider could not be listed. {error}"]
        if lines:
            warn(state["urn"], "\n".join(lines))
