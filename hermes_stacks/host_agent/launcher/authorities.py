"""Gives Hermes and its sandboxes the host's certificate authorities, and the broker's."""

from __future__ import annotations

import os
from pathlib import Path

HOST_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
# Not over the image's own bundle, which `update-ca-certificates` could then not replace.
BUNDLE_IN_CONTAINER = "/etc/host-authorities.crt"
_ADDED_AUTHORITIES = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)


def host_bundle() -> str | None:
    return next(filter(os.path.isfile, HOST_BUNDLES), None)


def renew_bundle(authority: Path, target: str) -> None:
    """Writes the host's authorities and the broker's to a file: in place, since sandboxes mount it."""
    content = b"\n".join(Path(path).read_bytes() for path in (host_bundle(), authority) if path)
    with open(os.open(target, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW), "r+b") as file:
        os.fchmod(file.fileno(), 0o644)
        if file.read() != content:
            file.seek(0)
            file.write(content)
            file.truncate()


def added_authorities() -> list[Path]:
    """Lists the certificates that the host's administrator has added."""
    return [file for folder in _ADDED_AUTHORITIES for file in Path(folder).rglob("*") if file.is_file()]


def trust_variables() -> dict[str, str]:
    """Returns the variables that point programs at the host's bundle, or none if nothing was added to it."""
    return (
        dict.fromkeys(BUNDLE_VARIABLES, BUNDLE_IN_CONTAINER) if host_bundle() and added_authorities() else {}
    )
