"""`promote_from`: a stack gets only the Hermes, image and agent that another stack runs, and has proven."""

import json
from collections import defaultdict
from typing import Any

from hermes_stacks.backends import backend_named
from hermes_stacks.backends.base import AgentFile
from hermes_stacks.errors import StackError, printable
from hermes_stacks.host_agent.update import generations, running
from hermes_stacks.hosts.generation import Generation
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.plan.planner import Plan
from hermes_stacks.project.project import Project

_HERMES, _IMAGE = "Hermes", "the image"


def _hermes(plan: Plan) -> str:
    if not (install := plan.stack.install):
        return plan.context.host_version or "of the host"
    more = {
        "commit": install.commit,
        "plugin": install.plugin.commit,
        "extras": " ".join(sorted(install.extras)),
    }
    return ", ".join([install.release, *(f"{key} {value}" for key, value in more.items() if value)])


def _image(plan: Plan) -> str:
    stack, digests = plan.stack, plan.context.digests
    for key in ("image.archive", "image.build", "singularity.definition"):
        if key in digests:
            return f"from `{key}` with the digest {digests[key]}"
    if stack.image:
        return str(stack.image.reference)
    return f"that {stack.backend} has by default" if backend_named(stack.backend).has_image else ""


def _name_of(file: AgentFile) -> str:
    key = file.key.split(".")
    if key[1] == "jobs":
        return f"the script of the job {key[2]}"
    return "the persona" if key[1] == "soul" else f"the skill {file.path.split('/')[2]}"


def _parts(plan: Plan) -> dict[str, Any]:
    """Returns each thing that needs a promotion, by its name in a message. Only a text is ever shown."""
    files = defaultdict(list)
    for file in plan.context.files:
        files[_name_of(file)].append((file.path, file.content, file.executable))
    servers = {
        f"the MCP server {name}": json.dumps([server.command, *server.args]) if server.command else "at a URL"
        for name, server in plan.stack.agent.mcp.items()
    }
    parts = {
        _HERMES: _hermes(plan),
        _IMAGE: _image(plan),
        **{name: sorted(each) for name, each in files.items()},
    }
    return {name: value for name, value in (parts | servers).items() if value}


def new_parts(plan: Plan, in_force: Plan | None) -> dict[str, Any]:
    earlier = _parts(in_force) if in_force else {}
    return {name: value for name, value in _parts(plan).items() if earlier.get(name) != value}


def differences(wanted: dict[str, Any], proven: Plan) -> list[str]:
    """Says of each wanted part that the other stack does not have how the two differ."""
    theirs, found = _parts(proven), []
    for name, ours in wanted.items():
        if name not in theirs:
            found.append(f"{name}: {proven.name} has none")
        elif isinstance(ours, str) and ours != theirs[name]:
            found.append(f"{name}: {ours} here, and {theirs[name]} in {proven.name}")
        elif ours != theirs[name]:
            paths = sorted({path for path, *_ in set(ours) ^ set(theirs[name])})
            found.append(f"{name}: {proven.name} has another {', '.join(paths[:5])}")
    return list(map(printable, found))


def _proven_by(project: Project, name: str) -> Generation:
    deployed = DeployedStack.load(project, name)
    site = deployed.hermes.site
    if not (generation := deployed.generation):
        raise StackError(f"{name} is not up on {site.host}.")
    if generation.void_because or site.call(running.stamp_state, site.policy) == "missing":
        raise StackError(f"The last proof of {name} does not hold.")
    return generation


def require_promoted(site: StackHost, plan: Plan) -> str:
    """Raises unless all that is new in the plan is in force in the stack that it is promoted from.

    Returns the id that the image must turn out to have, if it is new and a tag names it, and otherwise "".
    """
    if not (source := plan.stack.promote_from):
        return ""
    record = site.call(generations.current_record, site.policy)
    if not (wanted := new_parts(plan, Generation.read(record, site.policy).plan.plan() if record else None)):
        return ""
    advice = f"Run `hermes-stacks up {source}` with the same first."
    try:
        proven = _proven_by(Project.find(), source)
    except StackError as error:
        raise StackError(
            printable(f"{plan.name} is promoted from {source}, and this is new: {', '.join(wanted)}.")
            + f"\n{error}\n{advice}"
        ) from None
    if differing := differences(wanted, proven.plan.plan()):
        lines = "".join(f"\n  {line}" for line in differing)
        raise StackError(
            f"{plan.name} is promoted from {source}, which has not proven this:{lines}\n{advice}"
        )
    return proven.prepared.image_id if _IMAGE in wanted and has_a_moving_tag(plan) else ""


def has_a_moving_tag(plan: Plan) -> bool:
    return bool(plan.stack.image and (reference := plan.stack.image.reference) and "@" not in reference)
