"""Takes keys out of answers, while they stream."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import quote

_SHORTEST = 6  # a shorter key would turn up in ordinary words


class KeyFilter:
    """Replaces each key with as many asterisks, so that an answer keeps its length."""

    def __init__(self, keys: Iterable[str]) -> None:
        forms = {form for key in keys for form in (key, quote(key, safe=""), key.replace("/", r"\/"))}
        self._forms = sorted((f.encode() for f in forms if len(f) >= _SHORTEST), key=len, reverse=True)
        self._held = b""

    def whole(self, content: bytes) -> bytes:
        for form in self._forms:
            content = content.replace(form, b"*" * len(form))
        return content

    def _undecided(self, content: bytes) -> int:
        """Returns where the longest ending starts that may be the beginning of a key."""
        first = len(content)
        for form in self._forms:
            at = content.find(form[:1], max(0, len(content) - len(form) + 1))
            while 0 <= at < first and not form.startswith(content[at:]):
                at = content.find(form[:1], at + 1)
            first = at if 0 <= at < first else first
        return first

    def part(self, chunk: bytes, *, is_last: bool) -> bytes:
        """Returns what can be passed on. It holds back only what may be a key, so a stream never stalls."""
        content = self.whole(self._held + chunk)
        cut = len(content) if is_last else self._undecided(content)
        self._held = content[cut:]
        return content[:cut]
