"""What a stack's files say of its secrets. None of that takes its key."""

import re
from secrets import token_hex

from hermes_stacks.errors import InvalidStack
from hermes_stacks.host_agent.backup.backup_names import PASSWORD
from hermes_stacks.host_agent.protocol import DASHBOARD_PASSWORD
from hermes_stacks.plan.planner import validation_warnings
from hermes_stacks.project.layers import merged, read_layers
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.trees import Tree, leaves, lookup

# Nobody else gives these out, so any random value will do.
_OURS_TO_CHOOSE = (
    *(PASSWORD, DASHBOARD_PASSWORD, "API_SERVER_KEY", "WEBHOOK_SECRET"),
    *("MSGRAPH_WEBHOOK_CLIENT_STATE", "WHATSAPP_CLOUD_VERIFY_TOKEN"),
)


def _values(project: Project, stack: str) -> Tree:
    """Returns the stack's values, merged with its presets'.

    They are not validated, since a stack is not valid as long as it lacks a secret.
    """
    return merged(read_layers(project.stack_path(stack), project.root, project.stacks / "presets")[0])


def stored(project: Project, stack: str) -> list[str]:
    found = _values(project, stack).get("secrets")
    return sorted(found) if isinstance(found, dict) else []


def of_files(project: Project, stack: str) -> list[str]:
    """Lists the secrets that fill credential files, or are SSH keys."""
    agent = _values(project, stack).get("agent")
    parts = {"files": lookup(agent, ("credential_files",)), "keys": lookup(agent, ("git", "ssh"))}
    return [value for path, value in leaves(parts) if path[-1] == "secret"]


def lacking(project: Project, stack: str) -> list[str]:
    try:
        problems = validation_warnings(project.load(stack, sources=False).context)
    except InvalidStack as error:
        problems = error.problems
    named = (re.fullmatch(r"needs the secret (\w+)", problem.message) for problem in problems)
    return sorted({each[1] for each in named if each})


def generate(project: Project, stack: str, name: str) -> None:
    PulumiStack(project, stack).set_secret(name, token_hex(32))


def generate_lacking(project: Project, stack: str) -> list[str]:
    names = [name for name in lacking(project, stack) if name in _OURS_TO_CHOOSE]
    for name in names:
        generate(project, stack, name)
    return names
