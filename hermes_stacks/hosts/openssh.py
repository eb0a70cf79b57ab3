"""OpenSSH's view of a host, so that Fabric and Ansible reach the same machine and trust the same keys."""

import os
import shlex
import subprocess
from dataclasses import dataclass

from hermes_stacks.errors import StackError
from hermes_stacks.spec.host import Host

STRICT = ("-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15")


@dataclass(frozen=True)
class Route:
    hostname: str
    user: str
    port: int
    identity_files: list[str]
    known_hosts_files: list[str]
    known_as: str
    """The name under which known_hosts lists it."""
    proxy_command: str | None


def _proxy_command(settings: dict[str, list[str]], hostname: str, port: str, user: str) -> str | None:
    if "proxyjump" in settings:
        *earlier, last = settings["proxyjump"][0].split(",")
        jumps = ["-J", ",".join(earlier)] if earlier else []
        return shlex.join(["ssh", *STRICT, *jumps, "-W", f"[{hostname}]:{port}", f"ssh://{last}"])
    if "proxycommand" in settings:
        command = settings["proxycommand"][0].replace("%h", hostname).replace("%p", port).replace("%r", user)
        return shlex.join(["sh", "-c", command])
    return None


def route_to(host: Host) -> Route:
    """Asks `ssh -G`: Paramiko's own parser knows neither Include nor most of Match."""
    command = ["ssh", "-G", "-T", *(["-l", host.user] if host.user else [])]
    command += [*(["-p", str(host.port)] if host.port else []), "--", host.address]
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        raise StackError("`ssh` is missing on this machine. Install the OpenSSH client.") from None
    except subprocess.CalledProcessError as error:
        raise StackError(f"ssh cannot read its configuration: {error.stderr.strip()}") from None
    settings: dict[str, list[str]] = {}
    for line in output.splitlines():
        key, _, value = line.partition(" ")
        settings.setdefault(key, []).append(value)
    hostname, user, port = (settings[key][0] for key in ("hostname", "user", "port"))
    if host.key_file and not os.path.isfile(os.path.expanduser(host.key_file)):
        raise StackError(f"The key file {host.key_file} for {host} does not exist.")

    def existing(paths: list[str]) -> list[str]:
        return [path for path in map(os.path.expanduser, paths) if os.path.isfile(path)]

    return Route(
        hostname=hostname,
        user=user,
        port=int(port),
        identity_files=existing([host.key_file] if host.key_file else settings.get("identityfile", [])),
        known_hosts_files=existing(
            " ".join(settings["userknownhostsfile"] + settings["globalknownhostsfile"]).split()
        ),
        known_as=settings.get("hostkeyalias", [hostname if port == "22" else f"[{hostname}]:{port}"])[0],
        proxy_command=_proxy_command(settings, hostname, port, user),
    )


def trusted_keys(host: Host, route: Route) -> list[str]:
    """As `type base64`. ssh-keygen understands hashed names, patterns and revocations."""
    if host.host_key:
        return [host.host_key]
    rows = [
        line.split()
        for file in route.known_hosts_files
        for line in subprocess.run(
            ["ssh-keygen", "-F", route.known_as, "-f", file], capture_output=True, text=True
        ).stdout.splitlines()
        if line and not line.startswith("#")
    ]
    revoked = {" ".join(row[2:4]) for row in rows if row[0] == "@revoked"}
    return [key for row in rows if not row[0].startswith("@") and (key := " ".join(row[1:3])) not in revoked]
