"""Gives containers the certificate authorities that were added to the host."""

from __future__ import annotations

import os
from pathlib import Path

HOST_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
# Not over the image's own bundle, which `update-ca-certificates` could then not replace.
BUNDLE_IN_CONTAINER = "/etc/host-authorities.crt"
_ADDED_AUTHORITIES = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def host_bundle() -> str | None:
    return next(filter(os.path.isfile, HOST_BUNDLES), None)


def trust_variables() -> dict[str, str]:
    """Returns the variables that point programs at the host's bundle, or none if nothing was added to it."""
    added = (file for folder in _ADDED_AUTHORITIES for file in Path(folder).rglob("*") if file.is_file())
    return dict.fromkeys(_BUNDLE_VARIABLES, BUNDLE_IN_CONTAINER) if host_bundle() and any(added) else {}
