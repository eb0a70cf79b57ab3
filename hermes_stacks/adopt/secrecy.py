"""Tells a secret from a setting. In doubt it is a secret, which costs only a look into the stack's file."""

import json
import re
from typing import Any

from hermes_stacks.trees import KeyPath

NO_SIGNATURE = "INSECURE_NO_AUTH"  # in place of a webhook's secret
_NAME = re.compile(
    r"(?i)(^|[_-])((api|access|private)?key|(access|auth|bot)?token|(client)?secret|pass(word|wd|phrase)?"
    r"|password_hash|credentials?|authorization|auth|cookie|pat|dsn)$"
)
_NOT_A_SECRET = ("record_key", "ssh_key", "docker_shared_container_key")
_SHAPE = re.compile(
    r"://[^/\s]*@|://\S*\?\S*=|\b(sk|pk|xox.|xapp|gh[pousr]|github_pat|glpat|hf)[-_]\S{8}|Bearer \S"
    r"|(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{24}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-"
    r"|(?i:(key|token|secret|password)=[^\s$]|-(key|token): *[^\s$]|authorization: *[^\s$])"
    r"|\s(-u|--user)[ =]?\S+:[^\s$]|\s--(password|token|api-key) [^\s$]"
    r"|\b(mysql\w*|mariadb|sshpass)\b.*\s-p ?[^\s$]"
)
_HANDED_ON = ("headers", "extra_headers", "default_headers", "env", "docker_env")


def is_secret_name(name: str) -> bool:
    return bool(_NAME.search(name)) and name.lower().removeprefix("terminal_") not in _NOT_A_SECRET


def holds_a_secret(path: KeyPath, text: str) -> bool:
    if text == NO_SIGNATURE:  # it must stay in sight, where `check` refuses it
        return False
    is_named_so = bool(path and text) and is_secret_name(path[-1])
    is_handed_on = len(path) > 1 and path[-2] in _HANDED_ON and len(text) > 7 and not text.startswith("/")
    is_an_id = bool(path) and path[-1] == "voice_id"
    return is_named_so or is_handed_on or (bool(_SHAPE.search(text[:4096])) and not is_an_id)


def brief(value: Any) -> str:
    """Returns a short value as JSON for a message, and "another value" for a longer one.

    Anything longer than a word may have a credential in it.
    """
    shown = json.dumps(value)
    return shown if len(shown) <= 14 else "another value"
