"""Which values survive both of Hermes's .env parsers."""

import re
from collections.abc import Collection, Iterator, Mapping

from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.backup.backup_names import BACKUP_SECRETS
from hermes_stacks.host_agent.protocol import DASHBOARD_PASSWORD
from hermes_stacks.spec.text import has_control_characters

_PLACEHOLDERS = {"dummy", "changeme", "example", "none", "***"}
_CREDENTIAL_ENDINGS = ("_KEY", "_TOKEN", "_SECRET")


def why_unwritable(name: str, value: str) -> str | None:
    """Returns why a value cannot go in .env, or None. Never quotes the value: it may be a secret."""
    if has_control_characters(value):
        return "contains a line break or a control character, where Hermes would cut it"
    if "${" in value:
        return "contains `${`, which Hermes would expand"
    if value.endswith("\\"):
        return "ends in a backslash, which would make Hermes lose it and the next line"
    # Hermes looks for its own names, all of which have an underscore. Base64 padding does not count.
    if re.search(r"[A-Z]{2}_[A-Z_]*(?:KEY|TOKEN|SECRET|URL|ID|USERS)=|[A-Z]{2}_[A-Z_]+=[^=]", value):
        return "contains what looks like another NAME=, where Hermes would split the line"
    if name.endswith(_CREDENTIAL_ENDINGS) and not value.isascii():
        return "has characters outside ASCII, which Hermes strips from credentials"
    if name == DASHBOARD_PASSWORD and len(value) < 16:
        return "has fewer than 16 characters, and nothing limits how often it can be guessed"
    if name.endswith("_API_KEY") and value.strip().lower() in _PLACEHOLDERS:
        return "is a placeholder, which Hermes treats as no key at all"
    return None


def secret_problems(
    secrets: Mapping[str, str], files: Collection[str] = (), stack: str = "STACK"
) -> Iterator[Problem]:
    """Yields a problem for each secret that is empty or cannot go in .env.

    `files` names those that fill credential files. Like the backups' secrets, these may hold anything.
    """
    for name, value in secrets.items():
        is_free = name in BACKUP_SECRETS or name in files
        if reason := (not is_free and why_unwritable(name, value)) if value else "is empty":
            fix = f"set another value: hermes-stacks secret set {stack} {name}"
            other = (
                "\n    For a file, list it in `agent.credential_files`, and an SSH key in `agent.git.ssh`;"
                " if unused, `secret remove` it."
            )
            yield Problem(f"secrets.{name}", reason, fix + other * ("\n" in value))
