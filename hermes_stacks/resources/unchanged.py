"""Finds the stacks whose file, state and host agree, so that `drift` and `up` need no engine for them.

It only ever answers "unchanged". Whatever differs, or cannot be read, is left to the engine.
"""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.observe import observation
from hermes_stacks.hosts.answers import answer_of
from hermes_stacks.hosts.home_files import kept_secrets
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.drift import claim_drift, claimed_paths, drift_of
from hermes_stacks.plan.planner import make_plan, notices
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.engine_events import Operation
from hermes_stacks.project.loading import StackFile, with_digests
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.state import PULUMI_SIGNATURE, State
from hermes_stacks.resources import inputs
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree, without_none

_AT_ONCE = 8
_OPTIONAL = ("drift", "pick", "asks_for_wall", "pushes", "hermes_command")  # inputs that may be absent


@dataclass(frozen=True)
class _Candidate:
    """A stack whose state matches its file, and whose host has yet to be asked."""

    claims: list[Tree]
    generation: Tree
    """The resources' inputs and outputs, with the login's home in their paths."""
    result: Operation

    @property
    def site(self) -> StackHost:
        return inputs.site_of(self.generation)


def _has(state: Tree, wanted: Tree, optional: Iterable[str]) -> bool:
    """Tells whether the state has the wanted inputs, and none of the `optional` ones besides."""
    return all(
        state.get(key) == value for key, value in (dict.fromkeys(optional) | without_none(wanted)).items()
    )


def _candidate(project: Project, file: StackFile) -> _Candidate | None:
    name, stack = file.context.name, file.context.stack
    if stack.is_cloud or (stack.image and stack.image.push):  # the engine asks a provider, or builds
        return None
    PulumiStack(project, name).key_variables(make=False)  # a missing key is the engine's to report
    deployment = State(project.root).exported(name)
    claims, generations = deployment.resources("Claim"), deployment.resources("Generation")
    if not (deployment.is_settled and claims and len(generations) == 1):
        return None
    near, generation, owner = claims[0], generations[0], f"{project.name}/{name}"
    plan = make_plan(inputs.with_claim(with_digests(file.context), near))
    wanted = [inputs.claim_inputs(plan, owner)]
    wanted += [inputs.target_claim_inputs(plan, owner)] if plan.sandbox.target else []
    if len(claims) != len(wanted) or not all(map(partial(_has, optional=_OPTIONAL), claims, wanted)):
        return None
    stated = inputs.generation_inputs(plan, owner, file.values)
    facts = {"machine": near["machine"], "hermes": near["hermes_version"]}
    facts |= {"target_machine": claims[1]["machine"]} if plan.sandbox.target else {}
    is_same = StoredPlan.model_validate(generation) == StoredPlan.of(plan, file.values)
    if not (
        is_same
        and _has(generation, facts | {key: stated[key] for key in ("site", "roles_digest")}, ["drift"])
    ):
        return None
    outputs = deployment.outputs
    if outputs.get("generation") != generation["number"] or PULUMI_SIGNATURE in json.dumps(outputs):
        return None
    located = [with_home(each, each["machine"]["home"]) for each in (*claims, generation)]
    result = Operation(outputs=outputs, notices=[text for _, text in notices(plan)])
    return _Candidate(located[:-1], located[-1], result)


def _question(candidate: _Candidate) -> Tree:
    site, claim = candidate.site, candidate.claims[0]
    return {
        "policy": site.policy,
        "owner": site.owner,
        "account": site.account,
        "hermes_home": claim["paths"]["home"],
        "claimed": claimed_paths(claim),
        "hermes_command": claim.get("hermes_command", ""),
    }


def _host_agrees(candidate: _Candidate, answer: Tree) -> bool:
    """Returns whether the host's answer matches the state, with no drift.

    Secrets are compared with the generation's own copies, since reading the state's would need the key.
    """
    site, (near, *far), desired = candidate.site, candidate.claims, inputs.desired_state(candidate.generation)
    with answer_of(site.host):
        observed = Observation.read(site, answer["observation"])
        current, secrets = observed.generation, kept_secrets(desired.plan.plan(), answer["kept"])
        if (
            answer["missing"]
            or not answer["copies_are_intact"]
            or answer["hermes_version"] != near["hermes_version"]
            or None in secrets.values()
        ):
            return False
    # With another number or time, the copies are not of the update that the state records.
    proof = [candidate.generation[key] for key in ("number", "proven_at")]
    if not current or [current.number, current.proven_at] != proof:
        return False
    desired = replace(desired, secrets={name: str(value) for name, value in secrets.items()})
    drift, _ = drift_of(site, desired, current.number, candidate.result.notices.append, observed)
    asked_apart = [*far, *([near] if near.get("wall_obstacle") else [])]
    return not (drift or any(claim_drift(inputs.site_of(claim), claim) for claim in asked_apart))


def _or_none(attempt: Callable[..., Any], *arguments: Any) -> Any:
    with suppress(StackError, OSError, LookupError, TypeError, ValueError):
        return attempt(*arguments)
    return None


def _agreeing_on_host(candidates: dict[str, _Candidate]) -> dict[str, Operation]:
    questions = {name: _question(candidate) for name, candidate in candidates.items()}
    answers = next(iter(candidates.values())).site.call(observation.for_drift, questions)
    return {
        name: each.result for name, each in candidates.items() if _or_none(_host_agrees, each, answers[name])
    }


def unchanged_stacks(project: Project, files: Iterable[StackFile]) -> dict[str, Operation]:
    """Returns the engine's result for each stack that it would leave alone.

    Asks each host once for all of its stacks.
    """
    if project.has_own_program:
        return {}
    by_host: dict[object, dict[str, _Candidate]] = {}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        read = {file.context.name: pool.submit(_or_none, _candidate, project, file) for file in files}
        for name, future in read.items():
            if candidate := future.result():
                site = candidate.site
                by_host.setdefault((site.host, site.machine, bool(site.account)), {})[name] = candidate
        agreeing = [pool.submit(_or_none, _agreeing_on_host, group) for group in by_host.values()]
    return {name: result for future in agreeing for name, result in (future.result() or {}).items()}
