"""The one public component."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import pulumi

from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.plan.planner import Plan
from hermes_stacks.resources import inputs, kinds
from hermes_stacks.resources.image import check_push, pull_login, pushed_image
from hermes_stacks.resources.planning import refined, resolved_plan, shape_of
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree, merge

_MESSAGE_ALREADY_SHOWN = 32  # Pulumi's exit code for it
_NO_ORGANIZATION = "organization"  # what every backend but Pulumi Cloud gives
C = TypeVar("C", bound=kinds.Child)


def stop(error: StackError) -> NoReturn:
    """Returning instead would tell Pulumi to delete every resource."""
    pulumi.log.error(str(error))
    sys.exit(_MESSAGE_ALREADY_SHOWN)


class HermesStack(pulumi.ComponentResource):
    """A prepared host, Hermes's two files, and proof that the sandbox holds.

    `settings` has the keys of a stack file without `hermes:`. Outputs may stand for `host`, `ssh.target` or
    their parts, for secrets, and for free text such as the values of `env`. `name` names the account and
    its folders.
    """

    checks: pulumi.Output[list[Tree]]
    """Each with `id`, `sentence`, `status`, `detail` and `fix`."""
    exposures: pulumi.Output[list[str]]
    """What this stack does not protect against."""
    home: pulumi.Output[str]
    workspace: pulumi.Output[str]
    """On the machine that runs the commands."""
    launcher: pulumi.Output[str]
    """Runs a command on the host with the stack's environment, as in `LAUNCHER hermes chat`."""

    def __init__(
        self,
        name: str,
        settings: Mapping[str, Any],
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        secrets = dict(secrets or {})
        values = merge({}, settings) | {"secrets": {key: {"secure": ""} for key in secrets}}
        try:
            self._shape = shape = shape_of(name, values)
            if refused := list(secret_problems({k: v for k, v in secrets.items() if isinstance(v, str)})):
                raise InvalidStack(refused)
            super().__init__("hermes-stacks:index:HermesStack", name, None, opts)
            # One by one: a secret map would hide even the names from a preview.
            self._secrets = {key: pulumi.Output.secret(value) for key, value in secrets.items()}
            check_push(shape)
        except StackError as error:
            stop(error)
        if shape.allowed_hosts is not None:
            pulumi.log.info(f"{name} may reach: {', '.join(shape.allowed_hosts) or 'nothing'}", self)
        resolved = pulumi.Output.from_input(values)
        self._plan = resolved.apply(lambda known: resolved_plan(shape, known))

        self._cloud_outputs: Tree = {}
        claim = self._claim()
        if not shape.stack.install:
            self._plan = refined(self._plan, "host_version", claim.hermes_version)
        if (image := pushed_image(shape, self._secrets, claim.machine, self)) is not None:
            self._plan = refined(self._plan, "pushed_image", image)
        on_host = {"machine": claim.machine}
        substrates = self._substrates(claim)
        given = {key: self._secrets[key] for key in sorted(set(shape.secret_env.values()))}
        home = self._child(kinds.Home, inputs.home_inputs, on_host | {"secrets": given}, after=substrates)
        after = {"revisions": [part.revision for part in (*substrates, home)], "hermes": claim.hermes_version}
        proof = self._child(
            kinds.Proof, inputs.proof_inputs, on_host | {"stack": resolved.apply(json.dumps), "after": after}
        )
        if shape.stack.gateway:
            self._child(kinds.Gateway, inputs.gateway_inputs, on_host | {"after": proof.revision})

        def located(path_of: Callable[[Plan], str]) -> pulumi.Output[str]:
            path = self._plan.apply(path_of)
            return pulumi.Output.all(path, claim.machine["home"]).apply(lambda both: with_home(*both))

        self.checks = proof.checks
        self.exposures = self._plan.apply(lambda plan: plan.exposures)
        self.home = located(lambda plan: plan.layout.home)
        self.workspace = located(lambda plan: plan.workspace)
        self.launcher = located(lambda plan: f"{plan.layout.policy}/enter")
        self.register_outputs({"home": self.home, "workspace": self.workspace})

    def _claim(self) -> kinds.Claim:
        if not (names := self._shape.sandbox.credentials):
            return self._child(kinds.Claim, inputs.claim_inputs)
        given = {"secrets": {name: self._secrets[name] for name in names}}
        credential = self._child(kinds.Credential, inputs.credential_inputs, given)
        self._cloud_outputs = {
            "cloud_scopes": credential.scopes,
            "exclusive_scopes": credential.exclusive_scopes,
        }
        return self._child(kinds.Claim, inputs.claim_inputs, {"scopes": credential.exclusive_scopes})

    def _substrates(self, claim: kinds.Claim) -> list[kinds.Substrate]:
        if not self._shape.sandbox.target:
            login = pull_login(self._shape, self._secrets)
            return [self._child(kinds.Substrate, inputs.substrate_inputs, {"machine": claim.machine} | login)]
        far = self._child(kinds.Claim, inputs.target_claim_inputs, after=[claim], suffix="-target")
        near = self._child(
            kinds.Substrate, inputs.substrate_inputs, {"machine": claim.machine, "peer": far.machine}
        )
        given = {"machine": far.machine, "peer": near.shared}
        return [near, self._child(kinds.Substrate, inputs.target_substrate_inputs, given, suffix="-target")]

    def _child(
        self,
        kind: type[C],
        inputs_of: Callable[[Plan, str], Tree],
        more: Tree | None = None,
        after: Sequence[pulumi.Resource] = (),
        suffix: str = "",
    ) -> C:
        name, owner = self._shape.name + suffix, f"{pulumi.get_project()}/{self._shape.name}"
        late = self._plan.apply(lambda plan: inputs_of(plan, owner))
        props: Tree = {key: late[key] for key in inputs_of(self._shape, owner)} | (more or {})
        # Its value alone: as an Output, it would make the child depend on its own parent.
        props["urn"] = pulumi.create_urn(name, f"pulumi-python:{kind._resource_type_name}", self).future()
        if kind is kinds.Claim and pulumi.get_organization() != _NO_ORGANIZATION:
            props["organization"] = pulumi.get_organization()
        provider, options = kind.provider_class(), pulumi.ResourceOptions(parent=self, depends_on=list(after))
        return kind(provider, name, props | dict.fromkeys(provider.outputs), options)
