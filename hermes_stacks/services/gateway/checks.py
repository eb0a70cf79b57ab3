"""The gateway's unit."""

import re
import shlex
from collections.abc import Callable, Iterator

import pytest
from testinfra.host import Host

from hermes_stacks.errors import printable
from hermes_stacks.host_agent.adopt import existing
from hermes_stacks.host_agent.in_hermes.startup import required_patches
from hermes_stacks.host_agent.observe import gateway_patches, live
from hermes_stacks.host_agent.observe.findings import sentence
from hermes_stacks.host_agent.protocol import gateway_unit
from hermes_stacks.host_agent.update import running
from hermes_stacks.hosts.answers import findings_in
from hermes_stacks.hosts.other_user import site_of_user
from hermes_stacks.plan.planner import Plan
from hermes_stacks.plan.wall import nests_sandboxes
from hermes_stacks.proof.catalogue import check, expect, expect_none
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.later_checks import AFTER_THE_SWITCH
from hermes_stacks.proof.observations import overrides, unit_properties
from hermes_stacks.proof.subject import Subject
from hermes_stacks.services.gateway import hardening
from hermes_stacks.services.site import is_public_name
from hermes_stacks.spec.gateway import NEEDS

_CONFINES = re.compile(r"(User|Slice|NoNew|Capab|Protect|Private|Restrict|Lock|SystemCall|\w+Paths)\w*=")


@check(
    "gateway.unit",
    "The gateway's unit runs as the account, is as hardened as the backend allows, and starts only on files "
    "that passed the checks.",
    "run `up`; remove overrides with `systemctl revert`",
    when=lambda plan: plan.stack.gateway,
)
def unit_is_hardened(host: Host, plan: Plan) -> None:
    found = unit_properties(host, gateway_unit(plan.layout.policy))
    wanted = hardening(plan.sandbox) | {"User": plan.layout.account, "UnitFileState": "enabled"}
    findings = [
        f"{key} is {found.get(key) or 'unset'}" for key, value in wanted.items() if found.get(key) != value
    ]
    findings += overrides(host, found)
    if f"{plan.layout.policy}/{running.STAMP}" not in found.get("ExecStart", ""):
        findings.append("it starts without looking at the stamp")
    expect_none(findings)


@check(
    "gateway.sandbox",
    "A sandbox can start under the systemd hardening of the gateway's unit.",
    "remove the override that the finding names, or all of the unit's with `systemctl revert`",
    when=lambda plan: plan.stack.gateway and hardening(plan.sandbox) and plan.sandbox.without_hermes,
    needs_sandboxes=True,
)
def sandbox_starts_in_the_unit(host: Host, plan: Plan, subject: Subject, nonce: str) -> None:
    """Otherwise the gateway would answer, and quietly have no terminal tool."""
    unit = host.check_output("systemctl cat -- %s", gateway_unit(plan.layout.policy))
    settings = [
        f"--property={line.replace('%%', '%')}" for line in unit.splitlines() if _CONFINES.match(line)
    ]
    settings += [f'--property=BindReadOnlyPaths="{copy}":"{place}"' for copy, place in subject.site.view]
    command = [
        "systemd-run",
        "--quiet",
        "--wait",
        "--pipe",
        "--collect",
        *settings,
        f"{plan.layout.policy}/enter",
    ]
    # Through `env`, the guard is called as Hermes calls it: from behind the wall.
    command += [] if nests_sandboxes(plan.sandbox) else ["env"]
    answer = host.run(f"echo echo {nonce} | {shlex.join([*command, *plan.sandbox.without_hermes, 'bash'])}")
    if nonce not in answer.stdout:
        shared = overrides(host, unit_properties(host, gateway_unit(plan.layout.policy)), of_all=True)
        expect_none([*shared, f"the sandbox did not start: {answer.stderr.strip()[-300:]}"])


_READ_THE_LOG = "run `up`; for the gateway's log, run `hermes-stacks logs STACK`"


def _skip_if_paused(subject: Subject) -> None:
    if subject.observed.paused:
        pytest.skip("the stack is paused")


@check(
    "gateway.running",
    "Exactly one gateway runs, in its systemd unit and on the files that passed the checks, and it answers.",
    _READ_THE_LOG,
    when=lambda plan: plan.stack.gateway,
    stage="verify",
)
def gateway_runs_proven(host: Host, subject: Subject) -> None:
    expect_none(subject.findings("gateway"))
    _skip_if_paused(subject)
    expect(host.service(gateway_unit(subject.site.policy)).is_running, "it is not running")
    expect(subject.observed.stamp == "current", f"the stamp of the last proof is {subject.observed.stamp}")


@check(
    "gateway.patches",
    "The running gateway has every required patch: applied, or waiting for Hermes to load that module.",
    "run `hermes-stacks restart STACK`",
    when=lambda plan: plan.patch_policy.get("has_unit"),
    stage="verify",
)
def gateway_is_patched(subject: Subject, plan: Plan) -> None:
    _skip_if_paused(subject)
    unit = gateway_unit(subject.site.policy)
    states = subject.site.call(gateway_patches.patches_of_gateway, plan.layout.home, unit)
    expect(states, "no running gateway has recorded its patches")
    lacking = (each.name for each in required_patches(plan.patch_policy))
    expect_none(
        [f"it lacks the patch {name}" for name in lacking if states.get(name) not in ("applied", "waiting")]
    )


def differences(found: dict[str, str], fresh: dict[str, str]) -> Iterator[str]:
    """Compares two descriptions of an agent. A gateway has some tools that only make sense in a chat."""
    if found["model"] != fresh["model"] and "[secret]" not in found["model"]:
        yield printable(f"its model is {found['model'][:100] or 'unset'}")
    if found["endpoint"] != fresh["endpoint"]:
        yield "it asks another endpoint for the model, or none"
    if lacking := sorted({*fresh["tools"].split()} - {*found["tools"].split()}):
        yield f"it lacks the tools {', '.join(lacking)}"
    sections = sorted(key for key in found | fresh if "." in key and found.get(key) != fresh.get(key))
    if sections:
        yield printable(f"it reads other values for {', '.join(sections)[:200]}")


@check(
    "gateway.agent",
    "When it is asked, the running gateway has the model, the tools and the settings that were proven.",
    "run `up`, or repair a Hermes that you installed yourself; then run `hermes-stacks restart STACK`",
    when=lambda plan: plan.patch_policy.get("has_unit"),
    stage="verify",
    needs_sandboxes=True,
)
def gateway_has_the_proven_agent(subject: Subject, plan: Plan, request: pytest.FixtureRequest) -> None:
    """The other checks hold a new Hermes process to the stack, and this one holds the gateway to that."""
    _skip_if_paused(subject)
    site = subject.site
    unit = gateway_unit(site.policy)
    found = site.call(gateway_patches.description, site.policy, plan.layout.home, unit)
    expect(found, "no running gateway answers")
    assert found
    expect("error" not in found, printable(f"it cannot make an agent ({found.get('error')})"))
    lost = printable(found["lost"][:200])
    expect(not lost, f"it would not start again, since files of these Python packages are gone: {lost}")
    hermes: HermesTools = request.getfixturevalue("hermes")
    expect_none(list(differences(found, hermes.ability("description", plan.patch_policy["platforms"]))))


@check(
    "gateway.tools",
    "The running gateway has the tools of each MCP server.",
    "bring the server back, and the gateway connects within minutes; `hermes-stacks logs STACK` says more",
    when=lambda plan: plan.stack.gateway and plan.stack.agent.mcp,
    stage="verify",
)
def gateway_has_its_servers(subject: Subject, plan: Plan) -> None:
    _skip_if_paused(subject)
    site = subject.site
    unit = gateway_unit(site.policy)
    lacking = site.call(gateway_patches.lacking_servers, site.policy, plan.layout.home, unit)
    expect(lacking is not None, "no running gateway has recorded its MCP servers")
    assert lacking is not None
    expect_none(
        [
            printable(f"it has no tool of {name} ({lacking[name]})")
            for name in plan.stack.agent.mcp
            if name in lacking
        ]
    )


@check(
    "gateway.platforms",
    "The gateway is connected to each of the stack's platforms.",
    _READ_THE_LOG,
    when=lambda plan: plan.stack.gateway,
    stage="verify",
)
def platforms_are_connected(subject: Subject, record_property: Callable[[str, object], None]) -> None:
    gateway = subject.plan.stack.gateway
    assert gateway
    _skip_if_paused(subject)
    for name in sorted(subject.observed.platforms.keys() - gateway.hermes_names):
        record_property(
            "warning", f"The gateway also has the platform {name}, whose allowlist is not proven."
        )
    lacking = subject.observed.unconnected(gateway)
    expect_none([f"it is NOT connected to {name}: {reason}" for name, reason in lacking.items()])


@check(
    "gateway.alone",
    "The gateway of the Hermes that this one was copied from is stopped, and stays so.",
    "stop it as shown; if it has other bots and jobs by now, remove `copy_from`",
    when=lambda plan: plan.stack.gateway and plan.stack.copy_from and plan.stack.copy_from.home,
    stage="verify",
)
def original_is_stopped(subject: Subject, plan: Plan) -> None:
    source = plan.stack.copy_from
    assert source
    site = site_of_user(subject.site.host, source.user)
    rival = site.call(existing.rival, source.user or "", source.home or "")
    expect(not rival, printable(rival))


@check(
    "gateway.https",
    "Each `domain` is served over HTTPS, and leads to the gateway.",
    "point the name at this host and open its ports 80 and 443; `journalctl -u caddy` says more",
    when=AFTER_THE_SWITCH["gateway.https"],
)
def domains_are_served(subject: Subject, host: Host, record_property: Callable[[str, object], None]) -> None:
    _skip_if_paused(subject)
    findings: list[str] = []
    for name, listener in subject.plan.stack.listeners.items():
        if domain := listener.domain:
            path = NEEDS[name].path.rstrip("*")
            found = subject.site.call(live.https_faults, domain, path, is_public_name(domain))
            findings += map(sentence, findings_in(found))
    if "caddy" in host.check_output("ss -Hltnp sport = :2019"):
        record_property(
            "warning",
            "Caddy's admin API on port 2019 is open to any account that can reach it. See docs/gateway.md.",
        )
    # A certificate takes a while, and DNS may follow later.
    if findings and subject.request.candidate:
        record_property("warning", f"{'; '.join(findings)}. Run `verify` once the name leads to this host.")
        pytest.skip("; ".join(findings))
    expect_none(findings)
