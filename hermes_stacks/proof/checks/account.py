"""What confines all that an account runs, on Hermes's host and on its target."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from testinfra.host import Host

from hermes_stacks.backends.base import Role
from hermes_stacks.host_agent.observe import probes
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.confinement import needs_session
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof import shells
from hermes_stacks.proof.catalogue import RecordProperty, check, control, expect, expect_none
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.network import PUBLIC_SAMPLE, samples_of
from hermes_stacks.spec.proxy import PROXY_ADDRESS, PROXY_PORT
from hermes_stacks.trees import Tree

_MIB = 2**20
_WHO = {"account": "the account", "subordinate": "a container's user"}


@dataclass(frozen=True)
class _Place:
    site: StackHost
    account: str
    root: Host
    variables: Tree
    """The role's variables."""

    def __str__(self) -> str:
        return f"{self.account} on {self.site.host}"


def _places(subject: Subject, role: str) -> Iterator[_Place]:
    """Yields each account that gets this role, on Hermes's host and on its target."""
    sites: list[tuple[StackHost, list[Role]]] = [(subject.site, subject.plan.roles)]
    if subject.target:
        sites.append((subject.target, subject.plan.target_roles))
    for site, roles in sites:
        for variables in (each.variables for each in roles if each.name == role):
            yield _Place(site, str(site.account), shells.shell_on(site, site.as_admin), variables)


def _got_through(outcomes: dict[str, str]) -> list[str]:
    return [words for who, words in _WHO.items() if outcomes.get(who) == "reached"]


def _slice_findings(place: _Place) -> Iterator[str]:
    uid, amounts = place.root.check_output("id -u %s", place.account), place.variables
    folder = f"/sys/fs/cgroup/user.slice/user-{uid}.slice"
    wanted = {"cpu.max": f"{amounts['cpu_percent'] * 1000} 100000"} if amounts["cpu_percent"] else {}
    wanted |= {"memory.max": str(amounts["memory"] * _MIB)} if amounts["memory"] else {}
    wanted |= {"pids.max": str(amounts["processes"])} if amounts["processes"] else {}
    if amounts["memory"] and place.root.run("tail -n +2 /proc/swaps").stdout:
        wanted["memory.swap.max"] = "0"
    for name, value in wanted.items():
        if (found := place.root.run("cat %s", f"{folder}/{name}").stdout.strip()) != value:
            yield f"{name} of {place} is {found or 'missing'}, should be {value}"


@check(
    "account.limits",
    "The kernel enforces the account's limits on its systemd slice, and Hermes starts inside that slice.",
    "run `up`; undo `systemctl set-property` with `systemctl revert`",
    when=lambda plan: needs_session(plan.stack),
    needs_sandboxes=True,
)
def slice_is_limited(subject: Subject, account: Host, request: pytest.FixtureRequest) -> None:
    expect_none(
        [finding for place in _places(subject, "hermes_limits") for finding in _slice_findings(place)]
    )
    entrances = {"`enter`": account}
    if subject.target:
        entrances["a login to the target"] = request.getfixturevalue("sandbox")
    for name, shell in entrances.items():
        uid, _, groups = (answer := shell.run("id -u; cat /proc/self/cgroup")).stdout.partition("\n")
        expect(
            f"/user-{uid}.slice/" in groups, f"{name} does not lead into the slice {answer.stderr}".strip()
        )


@check(
    "account.disk",
    "The workspace and the container storage share one disk, no larger than `account.limits.disk`.",
    when=lambda plan: plan.stack.account.limits.disk,
)
def disk_is_capped(subject: Subject) -> None:
    for place in _places(subject, "hermes_disk"):
        image, size = f"{place.variables['data']}/disk.img", place.variables["size"]
        listing = place.root.run("losetup --json --output MAJ:MIN --associated %s", image).stdout
        devices = [each["maj:min"].strip() for each in json.loads(listing or "{}").get("loopdevices", [])]
        for path in place.variables["folders"].values():
            answer = place.root.run(
                "findmnt -nb -o MAJ:MIN,SIZE --target %s | tail -n 1", path
            ).stdout.split()
            expect(answer and answer[0] in devices, f"{path} on {place.site.host} is not on the capped disk")
            found = int(answer[1]) // _MIB
            expect(found <= size, f"{path} on {place.site.host} has {found} MiB, should have {size} at most")


def _has_egress(plan: Plan) -> bool:
    return bool(plan.stack.account.egress)


def _has_firewall(plan: Plan) -> bool:
    return any(role.name == "hermes_firewall" for role in (*plan.roles, *plan.target_roles))


@check(
    "account.networks",
    "The account reaches the internet, and no private or link-local network that the stack does not list.",
    when=lambda plan: _has_firewall(plan) and not _has_egress(plan),
)
def private_networks_are_closed(subject: Subject) -> None:
    for place in _places(subject, "hermes_firewall"):
        closed = samples_of(place.variables.get("refused", []))
        found = place.site.call(probes.addresses, place.account, [PUBLIC_SAMPLE, *closed])
        for address, outcomes in found.items():
            control(outcomes["root"] == "reached", f"root could not send to {address}: {outcomes['root']}")
        expect(found.pop(PUBLIC_SAMPLE)["account"] == "reached", f"{place} cannot send to the internet")
        expect_none(
            [f"{who} ({place}) can send to {to}" for to, each in found.items() for who in _got_through(each)]
        )


@check(
    "account.egress",
    "Neither the account nor its containers can bypass the proxy, not even for DNS.",
    when=_has_egress,
)
def no_way_past_the_proxy(subject: Subject, record_property: RecordProperty) -> None:
    findings = []
    for place in _places(subject, "hermes_firewall"):
        ways = place.site.call(probes.ways_out, place.account) | place.site.call(
            probes.resolvers, place.account
        )
        if any(each["port"] == 53 for each in place.variables["direct"]):
            record_property("warning", f"The stack opens port 53 to {place}, and DNS can carry data out.")
            ways = {way: outcomes for way, outcomes in ways.items() if not way.endswith("by TCP")}
        for way, outcomes in ways.items():
            control(outcomes["root"] == "reached", f"root could not send to {way} either: {outcomes['root']}")
            findings += [f"{who} ({place}) can send to {way}" for who in _got_through(outcomes)]
    expect_none(findings)


@check(
    "account.proxy",
    "The proxy serves only the account's allowlist, and never leads to the host or an unlisted network.",
    "run `up`; for the proxy's log, run `journalctl -u hermes-stacks.proxy.ACCOUNT`",
    when=_has_egress,
)
def proxy_keeps_to_the_list(subject: Subject) -> None:
    for place in _places(subject, "hermes_firewall"):
        site = place.site
        found = site.call(probes.proxy, place.account, site.policy, PROXY_ADDRESS, PROXY_PORT)
        expect(found["unlisted"].startswith(("denied", "HTTP")), f"the proxy of {place} does not answer")
        # The two reasons are each other's control: the second request did get past the list.
        expect(found["unlisted"] == "denied for its name", f"the proxy of {place} accepts an unlisted host")
        expect(found["loopback"] == "denied for its address", f"the proxy of {place} leads to loopback")
        opened = set(samples_of(place.variables.get("refused", []))) - set(samples_of(found["refused"]))
        expect(not opened, f"the proxy of {place} leads to private networks that the stack does not list")
        expect(found["borrowed"] != "reached", f"another account can use the proxy of {place}")
        differences = set(found["hosts"]) ^ {"localhost", *place.variables["proxy"]["hosts"]}
        expect(not differences, f"the allowlist of {place} differs in {', '.join(sorted(differences))}")


@check(
    "account.sandbox_proxy",
    "Commands have the proxy's address in `https_proxy`, and can reach the proxy.",
    when=lambda plan: _has_egress(plan) and plan.stack.network == "open",
)
def commands_reach_the_proxy(subject: Subject, sandbox: Host) -> None:
    address, port = PROXY_ADDRESS, PROXY_PORT
    told = sandbox.run("printenv https_proxy").stdout.strip()
    expect(told == f"http://{address}:{port}", "commands do not have the proxy in https_proxy")
    *_, place = _places(subject, "hermes_firewall")
    # Without the address, the request would leave the host.
    expect(
        place.root.run("ip address show to %s", address).stdout, f"the host has lost the address {address}"
    )
    request = f"CONNECT {probes.LOOPBACK}:9 HTTP/1.0\\r\\n\\r\\n"
    script = f"exec 3<>/dev/tcp/{address}/{port} && printf '{request}' >&3 && head -n 1 <&3"
    expect("HTTP/" in sandbox.run("timeout 30 bash -c %s", script).stdout, "commands cannot reach the proxy")


@check(
    "account.ports",
    "On its host, the account reaches its own ports and not those of others.",
    when=_has_firewall,
)
def foreign_ports_are_closed(subject: Subject) -> None:
    for place in _places(subject, "hermes_firewall"):
        found = place.site.call(probes.local_ports, place.account)
        control(found["foreign"]["root"] == "reached", "root did not reach its own port")
        expect_none([f"{who} ({place}) reaches a foreign port" for who in _got_through(found["foreign"])])
        expect(found["own"]["account"] == "reached", f"{place} cannot reach a port of its own")


@check(
    "account.api",
    "Other accounts cannot reach the gateway's port, and root can.",
    when=lambda plan: plan.stack.account.isolated and plan.ports,
)
def own_ports_are_closed(subject: Subject, plan: Plan) -> None:
    for port in plan.ports:
        found = subject.site.call(probes.port, str(subject.site.account), port)
        # During `up` nothing may listen yet, and a refusal then shows that the attempt arrived.
        control(found["root"] in ("reached", "refused"), f"root cannot reach port {port} either")
        expect(found["stranger"] == "prohibited", f"another account can reach port {port}")


@check(
    "account.processes",
    "The account and the host's other accounts cannot see each other's processes or arguments.",
    "run `up`; take the account out of the group that /proc's `gid=` mount option names",
    when=lambda plan: plan.stack.account.isolated,
)
def processes_are_hidden(subject: Subject) -> None:
    for place in _places(subject, "hermes_hidepid"):
        seen = place.site.call(probes.processes, place.account)
        control(seen["own"]["account"] and seen["foreign"]["stranger"], "nobody saw a process of their own")
        control(seen["systemd"]["root"], "systemd listed no process for root")
        findings = {
            f"{place} sees other accounts' processes": seen["foreign"]["account"],
            f"other accounts see the processes of {place}": seen["own"]["stranger"],
            f"`systemctl status` shows everyone's arguments on {place.site.host}": (
                seen["systemd"]["account"] or seen["systemd"]["stranger"]
            ),
        }
        expect_none([finding for finding, happens in findings.items() if happens])
