"""Credentials and endpoints, checked before anything is sent."""

import ipaddress
import os
import re
from collections.abc import Mapping

import httpx

from hermes_stacks.clouds.errors import SetupError

_SAFE_IN_A_HEADER = re.compile(r"[!-~]+")


def required(credentials: Mapping[str, str], name: str) -> str:
    value = credentials.get(name)
    if not value:
        raise SetupError(f"{name} is not set; add it to the stack's secrets.")
    if not _SAFE_IN_A_HEADER.fullmatch(value):
        raise SetupError(f"{name} holds a space, a line break or a character outside ASCII; set it again.")
    return value


def endpoint(credentials: Mapping[str, str], name: str, default: str) -> httpx.URL:
    text = os.environ.get(name) or credentials.get(name) or default
    malformed = SetupError(f"{name} must be one https:// address with no user name or query; correct it.")
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise malformed from None
    if url.scheme not in {"http", "https"} or not url.host or url.userinfo or url.query or "," in text:
        raise malformed
    if url.scheme == "http" and not is_loopback(url):
        raise SetupError(f"{name} would send the credential unencrypted; use https:// or a loopback address.")
    return url


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"
