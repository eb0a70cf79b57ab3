"""The one public component."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import pulumi

from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.hermes.env_values import secret_problems
from hermes_stacks.plan.planner import Plan, notices
from hermes_stacks.resources import inputs, kinds
from hermes_stacks.resources.image import check_push, login_for_pulls, pushed_image
from hermes_stacks.resources.planning import refined, resolved_plan, shape_of
from hermes_stacks.spec.layout import with_home
from hermes_stacks.spec.variables import keeping_blank_hosts
from hermes_stacks.trees import Tree, merge

_MESSAGE_ALREADY_SHOWN = 32  # Pulumi's exit code for it
_NO_ORGANIZATION = "organization"  # what every backend but Pulumi Cloud gives
C = TypeVar("C", bound=kinds.Child)


def stop(error: StackError) -> NoReturn:
    """Logs the error and exits. Returning instead would tell Pulumi to delete every resource."""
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
    generation: pulumi.Output[int]
    """The number of the generation that the last update made."""
    proven_at: pulumi.Output[str]
    """When its checks ran, in ISO 8601."""
    exposures: pulumi.Output[list[str]]
    """What this stack does not protect against."""
    ports: pulumi.Output[dict[str, int]]
    """On loopback, by the key under `gateway`."""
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
        encrypted = settings.get("secrets") or {}  # a stack file's, by which `status` sees a change
        values = merge({}, keeping_blank_hosts(dict(settings))) | {
            "secrets": {key: encrypted.get(key, {"secure": ""}) for key in secrets}
        }
        try:
            self._shape = shape = shape_of(name, values)
            known = {key: value for key, value in secrets.items() if isinstance(value, str)}
            if refused := list(secret_problems(known, shape.stack.agent.file_secrets, name)):
                raise InvalidStack(refused)
            super().__init__("hermes-stacks:index:HermesStack", name, None, opts)
            # One by one: a secret map would hide even the names from a preview.
            self._secrets = {key: pulumi.Output.secret(value) for key, value in secrets.items()}
            check_push(shape)
        except StackError as error:
            stop(error)
        for level, notice in notices(shape):
            getattr(pulumi.log, level)(notice, self)
        resolved = pulumi.Output.from_input(values)
        self._plan = resolved.apply(lambda final: resolved_plan(shape, final))

        self._owner = f"{pulumi.get_project()}/{name}"
        self._cloud_outputs: Tree = {}
        claim = self._claim()
        if not shape.stack.install:
            self._plan = refined(self._plan, "host_version", claim.hermes_version)
        if shape.context.may_lack_wall:
            self._plan = refined(self._plan, "wall_obstacle", claim.wall_obstacle)
        if 0 in shape.ports:
            self._plan = refined(self._plan, "picked_ports", claim.ports)
        if (image := pushed_image(shape, self._secrets, claim.machine, self)) is not None:
            self._plan = refined(self._plan, "pushed_image", image)
        generation = self._generation(claim, resolved)

        def located(path_of: Callable[[Plan], str]) -> pulumi.Output[str]:
            path = self._plan.apply(path_of)
            return pulumi.Output.all(path, claim.machine["home"]).apply(lambda both: with_home(*both))

        self.checks = generation.checks
        self.generation = generation.number
        self.proven_at = generation.proven_at
        self.exposures = self._plan.apply(lambda plan: plan.exposures)
        self.ports = self._plan.apply(lambda plan: plan.context.ports)
        self.home = located(lambda plan: plan.layout.home)
        self.workspace = located(lambda plan: plan.workspace)
        self.launcher = located(lambda plan: f"{plan.layout.policy}/enter")
        self.register_outputs({"home": self.home, "workspace": self.workspace})

    def _claim(self) -> kinds.Claim:
        if not (names := self._shape.sandbox.credentials):
            return self._planned(kinds.Claim, inputs.claim_inputs)
        given = {"secrets": {name: self._secrets[name] for name in names}}
        credential = self._planned(kinds.Credential, inputs.credential_inputs, given)
        self._cloud_outputs = {
            "cloud_scopes": credential.scopes,
            "exclusive_scopes": credential.exclusive_scopes,
        }
        return self._planned(kinds.Claim, inputs.claim_inputs, {"scopes": credential.exclusive_scopes})

    def _generation(self, claim: kinds.Claim, resolved: pulumi.Output[Tree]) -> kinds.Generation:
        shape, owner = self._shape, self._owner
        for_root = (name for names in shape.secret_files.values() for name in names)
        names = sorted({*shape.secret_env.values(), *login_for_pulls(shape), *for_root})
        given = {"secrets": {name: self._secrets[name] for name in names}, "machine": claim.machine}
        given["hermes"] = claim.hermes_version
        if shape.sandbox.target:
            far = self._planned(kinds.Claim, inputs.target_claim_inputs, after=[claim], suffix="-target")
            given["target_machine"] = far.machine
        late = pulumi.Output.all(self._plan, resolved).apply(
            lambda known: inputs.generation_inputs(known[0], owner, known[1])
        )
        keys = inputs.generation_inputs(shape, owner, {})
        return self._child(kinds.Generation, {key: late[key] for key in keys} | given)

    def _planned(
        self, kind: type[C], inputs_of: Callable[[Plan, str], Tree], more: Tree | None = None, **options: Any
    ) -> C:
        late = self._plan.apply(lambda plan: inputs_of(plan, self._owner))
        props = {key: late[key] for key in inputs_of(self._shape, self._owner)}
        return self._child(kind, props | (more or {}), **options)

    def _child(
        self, kind: type[C], props: Tree, after: Sequence[pulumi.Resource] = (), suffix: str = ""
    ) -> C:
        name = self._shape.name + suffix
        # Its value alone: as an Output, it would make the child depend on its own parent.
        props["urn"] = pulumi.create_urn(name, f"pulumi-python:{kind._resource_type_name}", self).future()
        if kind is kinds.Claim and pulumi.get_organization() != _NO_ORGANIZATION:
            props["organization"] = pulumi.get_organization()
        earlier = kind.earlier_name
        aliases = [pulumi.Alias(type_=f"pulumi-python:dynamic/hermes:{earlier}")] if earlier else []
        provider = kind.provider_class()
        options = pulumi.ResourceOptions(parent=self, depends_on=list(after), aliases=aliases)
        return kind(provider, name, props | dict.fromkeys(provider.outputs), options)
