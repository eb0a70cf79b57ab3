"""Takes secrets out of text that is on its way to the operator."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

_WITHIN = re.compile(r"""(?:(?:Bearer|Basic) |\w=|://[^/:@\s]*:)([^\s&@'"]{8,})""")
_SHORTEST = 6  # a shorter value would turn up in ordinary words


def _spellings(secret: str) -> set[str]:
    """As a URL, JSON or Python would quote it. A file may also be quoted by the line or by the value."""
    parts = re.findall(r':\s*"([^"]{12,})"', secret) + re.findall(r"(?m)^\S{12,}$", secret)
    forms = {secret, quote(secret, safe=""), quote(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    return {*forms, *parts, *_WITHIN.findall(secret)} if len(secret) >= _SHORTEST else set()


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for secret in secrets for each in _spellings(secret)}
        self._longest_first = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for spelling in self._longest_first:
            text = text.replace(spelling, "[secret]")
        return text

    def briefly(self, text: object) -> str:
        """One short line, which steers no terminal. An address may have a login in it."""
        return re.sub(r"[^!-~]+", " ", re.sub(r"://\S+", "://...", self(str(text))))[:200].strip()
