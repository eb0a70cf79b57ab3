"""Questions that several checks ask of a host."""

import re
from collections.abc import Collection, Mapping

from testinfra.host import Host

from hermes_stacks.proof.catalogue import control

# What an administrator may add in a drop-in: it changes neither what runs, nor as whom, nor what it reaches.
_HARMLESS = re.compile(
    r"Limit[A-Z]+|Nice|OOM\w+|(CPU|IO)Weight|CPUQuota|Memory(Min|Low|High|Max|SwapMax)|TasksMax|Timeout\w*Sec"
    r"|Restart(Sec|Steps|MaxDelaySec)|Description|Documentation|After|Before|Wants|OnFailure|Log\w+|Syslog\w+"
)


def ownership_findings(host: Host, wanted: Mapping[str, str]) -> list[str]:
    """Lists the paths whose owner, group or mode is wrong. `wanted` has `owner:group mode` by path."""
    listing = host.run("stat -c '%%U:%%G %%a %%n' --" + " %s" * len(wanted), *wanted).stdout
    found = {
        path: f"{owner} {mode}" for owner, mode, path in (line.split(" ", 2) for line in listing.splitlines())
    }
    return [
        f"{path} is {found.get(path, 'missing')}, should be {ownership}"
        for path, ownership in wanted.items()
        if found.get(path) != ownership
    ]


def account_findings(host: Host, name: str, groups: Collection[str] = ()) -> list[str]:
    user = host.user(name)
    findings = [f"{name} is in the group {group}" for group in user.groups if group not in (name, *groups)]
    if user.uid == 0:
        findings.append(f"{name} is root")
    if not user.password.startswith(("*", "!")):
        findings.append(f"{name} can log in with a password")
    if host.exists("sudo"):
        rules = "LC_ALL=C sudo -n -l -U %s"
        control("may run" in host.run(rules, "root").stdout, "sudo did not list root's own rules")
        if "may run" in host.run(rules, name).stdout:
            findings.append(f"{name} may use sudo")
    return findings


def process_status(text: str) -> dict[str, str]:
    """Parses the text of /proc/PID/status."""
    return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def unit_properties(host: Host, unit: str) -> dict[str, str]:
    lines = host.check_output("systemctl show --all -- %s", unit).splitlines()
    return {key: value for key, _, value in (line.partition("=") for line in lines)}


def overrides(host: Host, properties: Mapping[str, str], *, of_all: bool = False) -> list[str]:
    """Lists what a unit's own drop-ins set, or those `of_all` services, which a distribution may bring."""
    paths = [path for path in properties.get("DropInPaths", "").split() if ("/service.d/" in path) == of_all]
    return [
        f"{path} sets {key}"
        for path in paths
        for key in re.findall(r"^\s*(\w+)\s*=", host.check_output("cat -- %s", path), re.MULTILINE)
        if not _HARMLESS.fullmatch(key)
    ]


def broken_sandboxes(account: Host, command: list[str]) -> list[str]:
    answer = account.run(" ".join(["%s"] * len(command)), *command)
    failure = [] if answer.succeeded else [f"they could not be looked at: {answer.stderr.strip()[-300:]}"]
    return [*answer.stdout.splitlines(), *failure]
