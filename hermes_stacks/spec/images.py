"""Image references."""

import re

DEFAULT_IMAGE = "nikolaik/python-nodejs:python3.11-nodejs20"  # Hermes 0.19's own
REGISTRY_LOGIN = ("REGISTRY_USERNAME", "REGISTRY_PASSWORD")  # never given to Hermes or its account
_DOCKER_HUB = "docker.io"


def _names_a_registry(reference: str) -> bool:
    first, slash, _ = reference.partition("/")
    return bool(slash and re.search(r"[.:]|^localhost$", first))


def registry_of(reference: str) -> str:
    return reference.partition("/")[0] if _names_a_registry(reference) else _DOCKER_HUB


def fully_qualified(reference: str) -> str:
    if _names_a_registry(reference):
        return reference
    return f"{_DOCKER_HUB}/{'' if '/' in reference else 'library/'}{reference}"
