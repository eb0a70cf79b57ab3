"""The one public component."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import pulumi
from pulumi import dynamic
from pulumi.output import contains_unknowns

from hermes_stacks.backends.base import Context
from hermes_stacks.backends.plan import Plan, make_plan, problems
from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.project.loading import context_of
from hermes_stacks.resources import inputs
from hermes_stacks.resources.claim import ClaimProvider
from hermes_stacks.resources.home import HomeProvider
from hermes_stacks.resources.proof import ProofProvider
from hermes_stacks.resources.provider import Provider, whole_numbers
from hermes_stacks.resources.substrate import SubstrateProvider
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree, map_scalars, merge

_MESSAGE_ALREADY_SHOWN = 32  # Pulumi's exit code for it


def stop(error: StackError) -> NoReturn:
    """Returning instead would tell Pulumi to delete every resource."""
    pulumi.log.error(str(error))
    sys.exit(_MESSAGE_ALREADY_SHOWN)


class _Claim(dynamic.Resource, module="hermes", name="Claim"):
    machine: pulumi.Output[Tree]
    hermes_version: pulumi.Output[str]


class _Substrate(dynamic.Resource, module="hermes", name="Substrate"):
    revision: pulumi.Output[str]


class _Home(dynamic.Resource, module="hermes", name="Home"):
    revision: pulumi.Output[str]


class _Proof(dynamic.Resource, module="hermes", name="Proof"):
    revision: pulumi.Output[str]
    checks: pulumi.Output[list[Tree]]


def _stand_in(settings: Tree) -> Tree:
    """The settings with a plausible value for each Output, to learn now which resources there will be."""

    def is_late(value: Any) -> bool:
        found: list[bool] = []
        map_scalars(value, lambda item: found.append(isinstance(item, pulumi.Output)))
        return any(found)

    known = dict(settings)
    if is_late(known.get("host")):
        sudo = known["host"].get("sudo", True) if isinstance(known["host"], dict) else True
        known["host"] = {"address": "pending.invalid", "sudo": sudo}
    return dict(map_scalars(known, lambda item: "pending" if isinstance(item, pulumi.Output) else item))


class HermesStack(pulumi.ComponentResource):
    """A prepared host, Hermes's two files, and proof that the sandbox holds.

    `settings` has the keys of a stack file without `hermes:`. Outputs may stand for `host` or its parts,
    for secrets, and for free text such as the values of `env`. `name` names the account and its folders.
    """

    checks: pulumi.Output[list[Tree]]
    """Each with `id`, `sentence`, `status`, `detail` and `fix`."""
    exposures: pulumi.Output[list[str]]
    """What this stack does not protect against."""
    home: pulumi.Output[str]
    workspace: pulumi.Output[str]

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
            self._shape = make_plan(context_of(name, _stand_in(values), Path.cwd()))
            if refused := list(secret_problems({k: v for k, v in secrets.items() if isinstance(v, str)})):
                raise InvalidStack(refused)
        except StackError as error:
            stop(error)
        super().__init__("hermes-stacks:index:HermesStack", name, None, opts)
        self._owner = f"{pulumi.get_project()}/{name}"
        resolved = pulumi.Output.from_input(values).apply(whole_numbers)
        offline = resolved.apply(self._plan_offline)

        claim: _Claim = self._child(_Claim, ClaimProvider(), offline, inputs.claim_inputs)
        plan = pulumi.Output.all(offline, claim.hermes_version).apply(self._plan_for_host, run_with_unknowns=True)
        on_host = {"machine": claim.machine}
        substrate: _Substrate = self._child(_Substrate, SubstrateProvider(), plan, inputs.substrate_inputs, on_host)
        # One by one: a secret map would hide even the names from a preview.
        hidden = {"secrets": {key: pulumi.Output.secret(value) for key, value in secrets.items()}}
        home: _Home = self._child(_Home, HomeProvider(), plan, inputs.home_inputs, on_host | hidden, [substrate])
        after = {"substrate": substrate.revision, "home": home.revision, "hermes": claim.hermes_version}
        proof: _Proof = self._child(
            _Proof, ProofProvider(), plan, inputs.proof_inputs, on_host | {"stack": resolved, "after": after}
        )

        layout = pulumi.Output.all(plan, claim.machine).apply(
            lambda both: with_home([both[0].layout.home, both[0].layout.workspace], both[1]["home"])
        )
        self.checks = proof.checks
        self.exposures = plan.apply(lambda known: known.exposures)
        self.home, self.workspace = layout[0], layout[1]
        self.register_outputs({"home": self.home, "workspace": self.workspace})

    def _plan_offline(self, values: Tree) -> Plan:
        try:
            stack = context_of(self._shape.name, values, Path.cwd(), self._shape.context.digests)
        except StackError as error:
            raise pulumi.RunError(str(error)) from None
        return make_plan(stack)

    @staticmethod
    def _plan_for_host(known: Any) -> Any:
        """Without `install`, the files are for the host's own Hermes. A first preview assumes the newest."""
        plan, version = known if isinstance(known, list) else (known, None)
        if not isinstance(plan, Plan) or plan.stack.install or contains_unknowns(version) or not version:
            return plan
        context: Context = replace(plan.context, host_version=version)
        if found := problems(context):
            raise pulumi.RunError(f"The host has Hermes {version}.\n{InvalidStack(found)}")
        return make_plan(context)

    def _child(
        self,
        kind: type[dynamic.Resource],
        provider: Provider,
        plan: pulumi.Output[Plan],
        inputs_of: Callable[[Plan, str], Tree],
        more: Tree | None = None,
        after: list[pulumi.Resource] | None = None,
    ) -> Any:
        name = self._shape.name
        late = plan.apply(lambda known: inputs_of(known, self._owner))
        props: Tree = {key: late[key] for key in inputs_of(self._shape, self._owner)} | (more or {})
        props["urn"] = pulumi.create_urn(name, f"pulumi-python:{kind._resource_type_name}", self)
        options = pulumi.ResourceOptions(parent=self, depends_on=after)
        return kind(provider, name, props | dict.fromkeys(provider.outputs), options)
