"""`env` for the backends whose commands get their variables from Hermes's own environment."""

import re
from collections.abc import Iterator

from hermes_stacks.errors import Problem
from hermes_stacks.hermes.env_values import why_unwritable
from hermes_stacks.host_agent.backup.backup_names import BACKUP_SECRETS
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.variables import steers_hermes

# The common part of Hermes's blocklist. The proof catches any other name that does not arrive.
_WITHHELD = re.compile(
    r"(OPENAI|OPENROUTER|ANTHROPIC|GEMINI|TELEGRAM|DISCORD|SLACK|GATEWAY|API_SERVER|MODAL_TOKEN)_.*"
    r"|GH_TOKEN|GITHUB_TOKEN|HF_TOKEN|GOOGLE_API_KEY|DAYTONA_API_KEY|SUDO_PASSWORD"
)


def is_hermes_own_variable(name: str) -> bool:
    return steers_hermes(name) or bool(_WITHHELD.fullmatch(name))


def passthrough_problems(stack: Stack) -> Iterator[Problem]:
    rename = "choose another name, or use the docker backend"
    for name, value in stack.env.items():
        key = f"env.{name}"
        if steers_hermes(name):
            yield Problem(key, "would also change Hermes's own process on this backend", rename)
        elif _WITHHELD.fullmatch(name):
            yield Problem(key, "is a name that Hermes withholds from commands on this backend", rename)
        elif name in stack.secrets and getattr(value, "secret", None) != name:
            yield Problem(key, "is also the name of a secret, and both go to .env", rename)
        elif reason := isinstance(value, str) and why_unwritable(name, value):
            yield Problem(key, reason, "change the value, or use the docker backend")


def unlisted_secrets_exposure(stack: Stack) -> list[str]:
    withheld = (*BACKUP_SECRETS, *REGISTRY_LOGIN, *stack.agent.file_secrets)
    in_env_file = (name for name in stack.secrets if name not in withheld)
    names = [name for name in in_env_file if not (_WITHHELD.fullmatch(name) or name in stack.env)]
    if not names:
        return []
    return [f"Commands inherit the secrets that Hermes does not know as its own, perhaps {', '.join(names)}."]
