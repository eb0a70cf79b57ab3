"""Takes secrets out of text that is on its way to the operator."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

_WITHIN = re.compile(r"""(?:(?:Bearer|Basic) |\w=|://[^/:@\s]*:)([^\s&@'"]{8,})""")
_SHORTEST = 6  # a shorter value would turn up in ordinary words
_SHORTEST_BEGINNING = 12


def _spellings(secret: str) -> set[str]:
    """Returns the forms in which a secret may appear, as a URL, JSON or Python would quote it.

    A file may also be quoted by the line or by the value.
    """
    parts = re.findall(r':\s*"([^"]{12,})"', secret) + re.findall(r"(?m)^\S{12,}$", secret)
    forms = {secret, quote(secret, safe=""), quote(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    return {*forms, *parts, *_WITHIN.findall(secret)} if len(secret) >= _SHORTEST else set()


def without_proxy_page(text: str) -> str:
    """Says in words what an error page of the account's proxy means. Hermes may have cut it short."""
    if not re.search("Squid Software Foundation|The requested URL could not be retrieved", text):
        return text
    found = re.search(r'retrieve the URL: <a href="(?:\w+://)?(?:[^"/]*@)?([\w.-]+)', text)
    if found and "ERR_ACCESS_DENIED" in text:
        fix = "list it in account.egress.allow, and a private address in private_networks too"
        return f"the proxy refused {found[1]}; {fix}"
    if found:
        return f"the proxy could not reach {found[1]}"
    return "the proxy gave an error; if `denied` names a host, list it in account.egress.allow"


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for secret in secrets for each in _spellings(secret)}
        self.spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for spelling in self.spellings:
            text = text.replace(spelling, "[secret]")
        return text

    def also_cut(self, text: str) -> str:
        """Masks the beginnings of secrets too, for a text that Hermes may have cut short."""
        text = self(text)
        for spelling in (each for each in self.spellings if "://" not in each):  # many begin like a URL
            if spelling[:_SHORTEST_BEGINNING] in text:
                for end in range(min(len(spelling), len(text)), _SHORTEST_BEGINNING - 1, -1):
                    text = text.replace(spelling[:end], "[secret]")
        return text

    def briefly(self, text: object) -> str:
        """Masks the text, and cuts it to one short line without control characters.

        URLs are hidden too, since one may have a login in it.
        """
        words = without_proxy_page(self.also_cut(str(text)))
        return re.sub(r"[^!-~]+", " ", re.sub(r"://\S+", "://...", words))[:200].strip()
