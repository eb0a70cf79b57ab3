"""Reads the .env that hermes-stacks wrote."""

import re
from pathlib import Path


def parse_env(text: str) -> dict[str, str]:
    lines = re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE)
    return {name: re.sub(r'\\(["\\])', r"\1", value) for name, value in lines}


def read_env(home: str) -> dict[str, str]:
    return parse_env(Path(home, ".env").read_text("utf-8"))
