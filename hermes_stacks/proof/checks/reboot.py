"""Settings of the host that do no harm yet, and would after a reboot or in time."""

import json
import re
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from testinfra.host import Host

from hermes_stacks.host_agent.protocol import GATEWAY
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, dedicated, expect_none
from hermes_stacks.proof.observations import overrides, unit_properties
from hermes_stacks.spec.text import is_within

_NAMESPACES = re.compile(
    r"(?m)^\s*-?(user[./]max_user_namespaces|kernel[./]unprivileged_userns_clone)\s*=\s*(\d+)"
)


def closed_namespaces(sysctls: str) -> Iterator[str]:
    """Reads all of sysctl.d, in which the last value of a key counts."""
    last = {key.replace("/", "."): int(value) for key, value in _NAMESPACES.findall(sysctls)}
    yield from (f"sysctl.d sets {key} to 0, so no sandbox would start" for key in last if not last[key])


def cleaning_rules(tmpfiles: str, folders: list[str]) -> Iterator[str]:
    """Reads all of tmpfiles.d, for the rules that empty one of the folders or delete its old files."""
    rules, source = [], "tmpfiles.d"
    for line in tmpfiles.splitlines():
        if re.fullmatch(r"# /\S+\.conf", line):
            source = line[2:]
        elif re.match(r"\s*\w\S*\s+/", line):
            rules.append([*line.split(), *"-----", source])
    for folder in map(PurePosixPath, folders):
        own = [rule for rule in rules if any(_matches(place, rule[1]) for place in (folder, *folder.parents))]
        is_spared = any(kind[0] == "x" for kind, *_ in own)
        for kind, path, _, _, _, age, *_, source in own:
            if kind[0] in "DR" or (kind[0] in "devqQC" and age != "-" and not is_spared):
                yield f"{source} deletes files of {folder}, by its rule for {path}"


def covering_mounts(fstab: str, mounted: str, folders: list[str]) -> Iterator[str]:
    """Reads two JSON listings of findmnt, for what is not mounted yet and would hide one of the folders."""
    planned, now = (json.loads(each or "{}").get("filesystems", []) for each in (fstab, mounted))
    for place in sorted({each["target"] for each in planned} - {each["target"] for each in now}):
        for folder in (each for each in folders if place.startswith("/") and is_within(each, place)):
            yield f"/etc/fstab would hide {folder}, by its line for {place}"


def _matches(place: PurePosixPath, pattern: str) -> bool:
    parts = PurePosixPath(pattern).parts
    return len(parts) == len(place.parts) and all(map(fnmatchcase, place.parts, parts))


@check(
    "host.reboot",
    "The account's firewall, sandbox and data would outlast a reboot and the host's cleaning.",
    "remove what the finding names; run `up` for a disabled unit, and `chage -E -1` for an expiry",
    when=dedicated,
    stage="verify",
)
def settings_outlast_a_reboot(host: Host, plan: Plan) -> None:
    layout = plan.layout
    units = [f"hermes-stacks.{kind}.{layout.account}.service" for kind in ("firewall", "proxy")]
    listed = host.run("systemctl list-unit-files --no-legend -- %s %s", *units).stdout.splitlines()
    findings = [f"{unit} is {state}" for unit, state, *_ in map(str.split, listed) if state != "enabled"]
    others = (unit for each in plan.services if each.name != GATEWAY for unit in (each.unit, *each.logs))
    for unit in dict.fromkeys([*units, *others]):
        findings += overrides(host, unit_properties(host, unit))
    expiry = host.check_output("getent shadow %s | cut -d: -f8", layout.account)
    if expiry.isdigit() and int(expiry) * 86400 <= time.time():
        findings.append(f"{layout.account} has expired, so its session would not start")
    if plan.context.has_wall:
        findings += closed_namespaces(host.check_output("systemd-analyze cat-config sysctl.d"))
    data = [layout.home, *([layout.workspace] if "host-workspace" in plan.sandbox.guarantees else [])]
    if plan.stack.backup and plan.stack.backup.repository.startswith("/"):
        data.append(plan.stack.backup.repository)
    listing = "findmnt --json --list -o TARGET"
    planned = host.run(f"{listing} --fstab -O +noauto --invert").stdout  # it fails for an empty fstab
    findings += covering_mounts(planned, host.check_output(listing), data)
    expect_none([*findings, *cleaning_rules(host.check_output("systemd-tmpfiles --cat-config"), data)])
