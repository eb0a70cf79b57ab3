"""Makes an authority that is limited to some hosts, and one certificate for them all.

The authority's key is never stored, so nothing else can be signed with it. Prints `new` or `kept`,
and then the authority.
Usage: certificate.py AUTHORITY CERTIFICATE HOST...
"""

import os
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
USAGES = """digital_signature content_commitment key_encipherment data_encipherment key_agreement
    key_cert_sign crl_sign encipher_only decipher_only"""


def general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def constraints(names: list[x509.GeneralName]) -> x509.NameConstraints:
    """Limits the authority to the names. Without a permitted address, it could sign for any."""
    domains = [x509.DNSName(n.value.removeprefix("*.")) for n in names if isinstance(n, x509.DNSName)]
    addresses = [x509.IPAddress(ip_network(n.value)) for n in names if isinstance(n, x509.IPAddress)]
    everything = [x509.IPAddress(ip_network(each)) for each in ("0.0.0.0/0", "::/0")]
    return x509.NameConstraints([*domains, *addresses], None if addresses else everything)


def made(names: list[x509.GeneralName]) -> tuple[bytes, bytes]:
    signer, key, now = (
        ec.generate_private_key(ec.SECP256R1()),
        ec.generate_private_key(ec.SECP256R1()),
        datetime.now(UTC),
    )

    def signed(
        title: str, own: ec.EllipticCurvePrivateKey, usage: str, *more: tuple[x509.ExtensionType, bool]
    ) -> bytes:
        issuer, subject = (
            x509.Name.from_rfc4514_string(f"O=hermes-stacks {each}") for each in ("authority", title)
        )
        period = (now - timedelta(2), now + timedelta(20 * 365))
        builder = x509.CertificateBuilder(
            issuer, subject, own.public_key(), x509.random_serial_number(), *period
        )
        for extension, is_critical in (
            (x509.SubjectKeyIdentifier.from_public_key(own.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
            (x509.KeyUsage(**{name: name == usage for name in USAGES.split()}), True),
            (x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False),
            *more,
        ):
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(signer, hashes.SHA256()).public_bytes(PEM)

    authority = signed(
        "authority",
        signer,
        "key_cert_sign",
        (x509.BasicConstraints(True, 0), True),
        (constraints(names), True),
    )
    certificate = signed("broker", key, "digital_signature", (x509.SubjectAlternativeName(names), False))
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return authority, private + certificate


def are_good(authority: Path, certificate: Path, names: list[x509.GeneralName]) -> bool:
    with suppress(OSError, ValueError, InvalidSignature, x509.ExtensionNotFound):
        signer, own = (x509.load_pem_x509_certificate(path.read_bytes()) for path in (authority, certificate))
        own.verify_directly_issued_by(signer)
        return (
            authority.read_bytes() == signer.public_bytes(PEM)
            and list(own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value) == names
            and [(path.stat().st_uid, path.stat().st_mode & 0o777) for path in (authority, certificate)]
            == [(0, 0o644), (0, 0o600)]
        )
    return False


authority, certificate = map(Path, sys.argv[1:3])
# With one name that cannot exist, there is always a certificate, and always a limit on names.
names = [general_name(host) for host in sorted({*sys.argv[3:], "hermes-stacks.invalid"})]
if is_new := not are_good(authority, certificate, names):
    for path, content, mode in zip((authority, certificate), made(names), (0o644, 0o600), strict=True):
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        path.chmod(mode)
print("new" if is_new else "kept", authority.read_text(), sep="\n", end="")
