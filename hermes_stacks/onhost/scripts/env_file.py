"""Reads the .env that hermes-stacks wrote."""

import re
from pathlib import Path


def read_env(home: str) -> dict[str, str]:
    lines = re.findall(r'^(\w+)="(.*)"$', Path(home, ".env").read_text("utf-8"), re.MULTILINE)
    return {name: re.sub(r'\\(["\\])', r"\1", value) for name, value in lines}
