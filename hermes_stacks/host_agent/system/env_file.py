"""Reads the .env that hermes-stacks wrote."""

import os
import re
from typing import Any


def parse_env(text: str) -> dict[str, str]:
    lines = re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE)
    return {name: re.sub(r'\\(["\\])', r"\1", value) for name, value in lines}


def read_env(home: str) -> dict[str, str]:
    """Reads the home's .env.

    In your own account Hermes can replace the file, so it follows no link and waits for no FIFO.
    """
    with open(os.open(f"{home}/.env", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), encoding="utf-8") as file:
        return parse_env(file.read())


def stack_variables(policy: dict[str, Any]) -> dict[str, str]:
    """Returns the variables that a guard's policy gives to commands, with the secrets filled in."""
    values = read_env(policy["home"]) if policy["secret_variables"] else {}
    return {**policy["variables"], **{name: values[key] for name, key in policy["secret_variables"].items()}}
