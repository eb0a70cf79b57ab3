"""A provider's credential, proven before anything is written. Deleting it lists what may still be billed."""

from typing import TYPE_CHECKING

from hermes_stacks.errors import StackError
from hermes_stacks.resources.engine_link import show_progress, warn
from hermes_stacks.resources.inputs import site_of
from hermes_stacks.resources.provider import Provider, drifted
from hermes_stacks.trees import Tree

if TYPE_CHECKING:
    from hermes_stacks.clouds.account import CloudAccount


def _account(state: Tree) -> "CloudAccount":
    from hermes_stacks.clouds.account import CloudAccount  # httpx is slow to import

    return CloudAccount(state["backend"], state["variables"] | state["secrets"])


def _prove(state: Tree) -> Tree:
    account = _account(state)
    access = account.client.validate()
    return {
        "access": access.description,
        "scopes": account.scopes(access),
        "exclusive_scopes": account.exclusive_scopes(access, exclusive=state["exclusive"]),
    }


def _list_leftovers(state: Tree, *, purgeable: bool) -> None:
    """Warns of what Hermes left at the provider.

    Never fails: a revoked credential must not keep a stack alive.
    """
    try:
        account = _account(state)
        leftovers = account.leftovers(site_of(state), exclusive=state["exclusive"])
        lines = account.describe(leftovers, purgeable=purgeable)
    except StackError as error:
        lines = [f"What Hermes left at the provider could not be listed, so look there yourself. {error}"]
    if lines:
        warn(state["urn"], "\n".join(lines))


class CredentialProvider(Provider):
    outputs = ("access", "scopes", "exclusive_scopes")

    def apply(self, inputs: Tree, before: Tree | None) -> Tree:
        show_progress(inputs["urn"], "Asking the provider")
        proven = _prove(inputs)
        chosen = ("backend", "variables", "secrets")
        changed = before and any(before[key] != inputs[key] for key in chosen)
        if before and changed and before["access"] != proven["access"]:
            warn(inputs["urn"], f"The stack moves from {before['access']} to {proven['access']}.")
            _list_leftovers(before, purgeable=False)  # the last time that we hold the old credential
        return proven

    def observe(self, state: Tree) -> Tree:
        """Validates the credential again, and returns any drift.

        A refusal is drift and not an error, or an expired credential could never be replaced.
        """
        from hermes_stacks.clouds.errors import RefusedError

        try:
            proven = _prove(state)
        except RefusedError as error:
            return drifted({"the credential": f"is refused. {error}"})
        # An older Daytona names the organization only while it has a sandbox.
        learned = [scope for scope in proven["exclusive_scopes"] if scope not in state["exclusive_scopes"]]
        return drifted({"the credential": f"turns out to be for {learned[0]}"} if learned else {})

    def remove(self, state: Tree) -> None:
        _list_leftovers(state, purgeable=True)
