"""Logs in with OpenSSH itself, so that whatever `ssh HOST` reaches, we reach."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hermes_stacks.errors import StackError
from hermes_stacks.spec.host import Host

# Long enough for the next command, and for `ufw limit`, which allows a login every six seconds.
LINGER_SECONDS = 10
# These win over ssh_config. All else in it applies: keys, agents, certificates and jump hosts.
_OURS = {
    "StrictHostKeyChecking": "yes",
    "NoHostAuthenticationForLocalhost": "no",
    "UpdateHostKeys": "no",
    "BatchMode": "yes",
    "LogLevel": "ERROR",
    "ControlMaster": "yes",
    "ControlPersist": str(LINGER_SECONDS),
    "ServerAliveInterval": "10",
    "ServerAliveCountMax": "4",
    "RemoteCommand": "none",
    "RequestTTY": "no",
    "ClearAllForwardings": "yes",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "PermitLocalCommand": "no",
}


class LoginRefused(StackError):
    """The error for a host that has the right host key and refused the login."""


@dataclass(frozen=True)
class Route:
    hostname: str
    user: str
    port: int
    settings: dict[str, list[str]]
    """All that ssh_config and the stack say of the host."""


def _ssh(host: Host, *options: str) -> subprocess.CompletedProcess[str]:
    command = ["ssh", *options]
    command += ["-l", host.user] if host.user else []
    command += ["-p", str(host.port)] if host.port else []
    command += ["-i", os.path.abspath(os.path.expanduser(host.key_file))] if host.key_file else []
    # A ProxyCommand may need any variable. It also outlives ssh, and would hold a pipe open.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            status = subprocess.call(
                [*command, "--", host.address],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # so that Ctrl-C does not cut what other commands share
            )
        except FileNotFoundError:
            raise StackError("`ssh` is missing on this machine. Install the OpenSSH client.") from None
        output.seek(0)
        return subprocess.CompletedProcess(command, status, output.read().strip())


def route_to(host: Host) -> Route:
    if host.key_file and not os.path.isfile(os.path.expanduser(host.key_file)):
        raise StackError(f"The key file {host.key_file} for {host} does not exist.")
    if (answer := _ssh(host, "-G", "-T")).returncode:
        raise StackError(f"ssh cannot read its configuration: {answer.stdout}")
    settings: dict[str, list[str]] = {}
    for line in answer.stdout.splitlines():
        key, _, value = line.partition(" ")
        settings.setdefault(key, []).append(value)
    settings.pop("host", None)  # two aliases may be one route
    return Route(settings["hostname"][0], settings["user"][0], int(settings["port"][0]), settings)


def _trusting_only(key: str, route: Route, file: Path) -> dict[str, str]:
    file.write_text(f"* {key}\n")
    # Before 8.5, ssh does not know KnownHostsCommand.
    others = {"KnownHostsCommand": "none"} if "knownhostscommand" in route.settings else {}
    others |= {"GlobalKnownHostsFile": os.devnull, "VerifyHostKeyDNS": "no", "CheckHostIP": "no"}
    return {"UserKnownHostsFile": str(file), **others}


def _failure(host: Host, route: Route, said: str) -> StackError:
    lines = [line for line in said.splitlines() if line.strip("@ ")] or ["ssh gave no reason."]
    # A host with a key of a new type counts as changed, and so does a revoked key.
    if "HOST IDENTIFICATION HAS CHANGED" in said or "REVOKED HOST KEY" in said:
        return StackError(
            f"The host key of {host} is not the one on record, so nothing was sent. If you replaced "
            "the key yourself, update known_hosts or `host_key`."
        )
    if "Host key verification failed" in said:
        return StackError(
            f"The host key of {host} is not known. Check its fingerprint, then connect once with ssh "
            f"or put the key in the stack as `host_key`. ssh said: {lines[0]}"
        )
    if "Permission denied (" in said or "Too many authentication failures" in said:
        return LoginRefused(
            f"{host} refused the login {route.user}. Check `user` and `key_file`. Nothing can be typed "
            f"here, so load a key that has a passphrase into your agent. ssh said: {' '.join(lines[-2:])}"
        )
    return StackError(
        f"Cannot reach {host} ({route.hostname}:{route.port}): {lines[-1].rstrip('.')}. "
        f"See whether `ssh {host}` works."
    )


def log_in(host: Host, route: Route, socket: Path) -> None:
    """Logs in, and leaves a shared connection at `socket`. It ends once nothing has used it for a while."""
    options = _OURS | {"ControlPath": str(socket)}
    if route.settings["connecttimeout"] == ["none"]:
        # The time includes the login to a jump host, for which someone may have to touch a key.
        options["ConnectTimeout"] = "60" if {"proxyjump", "proxycommand"} & set(route.settings) else "15"
    if host.host_key:
        options |= _trusting_only(host.host_key, route, socket.with_suffix(".key"))
    done = _ssh(host, "-N", "-f", *(f"-o{name}={value}" for name, value in options.items()))
    if done.returncode:
        raise _failure(host, route, done.stdout)
