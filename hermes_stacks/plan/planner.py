"""Joins a backend's sandbox with what every stack has."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from hermes_stacks.backends import backend_named
from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.config import common_config, with_secret_references
from hermes_stacks.hermes.defaults import default_config
from hermes_stacks.hermes.extras import extras_for_platforms, extras_for_tools
from hermes_stacks.host_agent.broker.records import AUTHORITY
from hermes_stacks.host_agent.observe.model_probe import model_named
from hermes_stacks.host_agent.protocol import Service, dashboard_unit, denials_folder, gateway_unit
from hermes_stacks.plan import agent, browser, git, network, platforms, removed, screen, tools, wall
from hermes_stacks.plan.account import account_roles, target_roles
from hermes_stacks.plan.confinement import allowed_hosts, confinement_problems, needs_session
from hermes_stacks.plan.exposures import exposures
from hermes_stacks.plan.install import install_problems, installation
from hermes_stacks.plan.rules import common_problems
from hermes_stacks.plan.settings import settings_problems
from hermes_stacks.services import planners
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.spec.layout import Layout
from hermes_stacks.spec.proxy import PROXY_ADDRESS, PROXY_PORT, egress_variables, proxy_variables
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree, lookup, merge


@dataclass(frozen=True)
class Plan:
    context: Context
    sandbox: Sandbox
    hermes_command: str
    roles: list[Role]
    target_roles: list[Role]
    config: Tree
    env: dict[str, str]
    secret_env: dict[str, str]
    policy_files: dict[str, Tree]
    exposures: list[str]
    allowed_hosts: list[str] | None
    """None where the account's network is open."""
    listeners: list[Tree]
    services: list[Service]

    @property
    def name(self) -> str:
        return self.context.name

    @property
    def stack(self) -> Stack:
        return self.context.stack

    @property
    def hosts(self) -> list[tuple[Host, Layout]]:
        """Hermes's host, and then an SSH target."""
        target = self.sandbox.target
        return [(self.stack.host, self.layout), *([(target.host, target.layout)] if target else [])]

    @property
    def layout(self) -> Layout:
        return self.context.layout

    @property
    def workspace(self) -> str:
        """The workspace's path on the machine that runs the commands."""
        if self.sandbox.target:
            return self.sandbox.target.layout.workspace
        return self.layout.workspace if "host-workspace" in self.sandbox.guarantees else self.sandbox.workdir

    @property
    def secret_files(self) -> dict[str, list[str]]:
        """The policy files that root alone can read, with the secrets in each."""
        return {name: file["secrets"] for name, file in self.policy_files.items() if "secrets" in file}

    @property
    def stand_ins(self) -> list[str]:
        """The secrets of which Hermes and its sandboxes get only a stand-in."""
        return [
            name for file in self.policy_files.values() if file.get("stand_ins") for name in file["secrets"]
        ]

    def has_service(self, name: str) -> bool:
        return any(service.name == name for service in self.services)

    @property
    def ports(self) -> list[int]:
        return list(self.context.ports.values())

    @property
    def patch_policy(self) -> Tree:
        return dict(self.policy_files["enter.json"]["data"].get("mends", {}))

    @property
    def model(self) -> str:
        """The model's name as config.yaml has it, whether from `model` or from `settings`."""
        return model_named(self.config)

    @property
    def write_roots(self) -> list[str]:
        return self.env["HERMES_WRITE_SAFE_ROOT"].split(":")


def _managed_config(context: Context, sandbox: Sandbox) -> Tree:
    config = common_config(context.stack, context.hermes)
    for part in (sandbox.config, agent.config(context), platforms.config(context.stack)):
        config = merge(config, part)
    # Your own gateway would serve this profile from its process, which has none of our guards.
    if (
        context.hermes.has("serves_all_profiles")
        and PurePosixPath(context.layout.home).parent.name == "profiles"
    ):
        return merge(config, {"gateway": {"standalone": True}})
    return config


def _enabled_plugins(stack: Stack, sandbox: Sandbox) -> Tree:
    theirs = lookup(stack.settings, ("plugins", "enabled"))
    others = [name for name in theirs if name != sandbox.plugin] if isinstance(theirs, list) else []
    return {"plugins": {"enabled": [sandbox.plugin, *others]}} if sandbox.plugin else {}


def _service_problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    for service in planners():
        yield from (own := list(service.problems(context)))
        if not (own or context.stack.dedicated) and (planned := service.plan(context, sandbox, {})):
            fix = "add `account: {mode: dedicated}`"
            yield Problem(planned.service.name, "a service needs an account of its own", fix)


def _findings(context: Context) -> list[Problem]:
    backend = backend_named(context.stack.backend)
    sandbox = backend.sandbox(context)
    return [
        *common_problems(context),
        *install_problems(context),
        *removed.problems(context),
        *confinement_problems(context, sandbox),
        *wall.problems(context, sandbox),
        *network.problems(context),
        *agent.problems(context, sandbox),
        *git.problems(context, sandbox),
        *browser.problems(context),
        *screen.problems(context),
        *platforms.problems(context, sandbox),
        *_service_problems(context, sandbox),
        *backend.refusals(context.stack),
        *backend.problems(context),
        *settings_problems(context, _managed_config(context, sandbox)),
    ]


def problems(context: Context) -> list[Problem]:
    return [finding for finding in _findings(context) if not isinstance(finding, ValidationWarning)]


def validation_warnings(context: Context) -> list[Problem]:
    return [finding for finding in _findings(context) if isinstance(finding, ValidationWarning)]


def notices(plan: Plan) -> list[tuple[Literal["warn", "info"], str]]:
    """Lists what every `preview` and `up` says of a stack, each with the level of Pulumi's log."""
    found: list[tuple[Literal["warn", "info"], str]] = [
        ("warn", str(each).lstrip(": ")) for each in validation_warnings(plan.context)
    ]
    if plan.model and not (plan.stack.budget and plan.stack.budget.is_capped):
        found.append(("info", "There is no `budget`, so nothing caps what the agent spends on its model."))
    if plan.allowed_hosts is not None:
        found.append(("info", f"{plan.name} may reach: {', '.join(plan.allowed_hosts) or 'nothing'}"))
    return found


def _denials(context: Context, sandbox: Sandbox) -> Tree:
    """Names the folders in which the proxies of Hermes's host and of an SSH target list their refusals."""
    layouts = {"here": context.layout, **({"target": sandbox.target.layout} if sandbox.target else {})}
    return {place: denials_folder(str(layout.account)) for place, layout in layouts.items()}


def _patch_policy(context: Context, sandbox: Sandbox) -> Tree:
    """Returns the policy for Hermes's patches, which host_agent/in_hermes/startup.py reads."""
    stack, target = context.stack, sandbox.target
    skills = [skill.name for skill in agent.skills_of(context).values()]
    isolated = "isolated" in sandbox.guarantees
    has_image = backend_named(stack.backend).has_image and not stack.is_cloud
    writable = [source for source, name in sandbox.host_names if name in sandbox.write_roots]
    return {
        "version": context.hermes.version,
        "home": context.layout.home,
        "workdir": sandbox.workdir,
        "sendable": list(sandbox.sendable or (sandbox.workdir, "/tmp")),
        "host_names": sandbox.host_names,
        "isolated": isolated,
        "agent_writes": [*writable, *([sandbox.workdir] if target else [])] if isolated else [],
        "billed": bool(sandbox.credentials),
        "has_unit": bool(stack.gateway),
        "reads_on_host": isolated and not context.hermes.has("reads_through_sandbox"),
        "copied_to": f"{target.layout.account_home}/.hermes" if target else "",
        "in_prompt": {"soul": bool(stack.agent.soul), "skills": skills} if stack.agent.soul or skills else {},
        **agent.patch_policy(context, sandbox),
        "own_sandbox": not stack.is_cloud,
        "path_from": "stack" if "PATH" in stack.env else "image" if has_image else "",
        "secret_names": sorted(stack.secrets),
        "mcp_servers": list(stack.agent.mcp),
        "platforms": tools.platforms_of(stack),
        "jobs_in_process": not context.hermes.has("job_workers"),
        "sealed": stack.dedicated,
        "sidecar": f"{context.layout.policy}/sidecar" if context.has_wall else "",
        "alive": f"{context.hermes_tmp}/alive" if context.has_wall else "",
        "proxy": [PROXY_ADDRESS, PROXY_PORT] if stack.account.egress else [],
        "denials": _denials(context, sandbox) if stack.account.egress else {},
        "browser": browser.patch_policy(context),
        "dashboard": stack.dashboard is not None,
    }


def _entry(context: Context, sandbox: Sandbox, hermes_command: str) -> Tree:
    layout = context.layout
    environment = {"HERMES_HOME": layout.home, "TMPDIR": layout.tmp}
    if layout.account:
        environment |= {"HOME": layout.account_home, "USER": layout.account, "LOGNAME": layout.account}
        environment |= {"LANG": "C.UTF-8", "PATH": "/usr/local/bin:/usr/bin:/bin"}
    # Otherwise 0.19 adds packages to its code.
    elif context.has_wall or ((install := context.stack.install) and not install.existing):
        environment["HERMES_LAZY_INSTALL_TARGET"] = f"{layout.home}/lazy-packages"
    if context.stack.gateway:  # within the unit's TimeoutStopSec, which Hermes wants 30 s longer
        environment["HERMES_RESTART_DRAIN_TIMEOUT"] = "60"
    own_programs = [] if layout.account else [f"{layout.account_home}/.local/bin"]
    return {
        "account": layout.account or "",
        "environment": environment | proxy_variables(context.stack) | context.broker_variables,
        **({"authority": AUTHORITY} if context.brokerage.routes else {}),
        "path": [*([layout.policy] if sandbox.on_path else []), *own_programs],
        "hermes": hermes_command,
        # The local backend's CLI works in the folder that it starts in.
        "directory": layout.workspace if "isolated" not in sandbox.guarantees else layout.home,
        "join_slice": needs_session(context.stack),
        "reset": sandbox.reset,
        "unit": gateway_unit(layout.policy) if context.stack.gateway else "",
        "dashboard_unit": dashboard_unit(layout.policy, "service") if context.stack.dashboard else "",
        "ssh_agent": layout.ssh_agent if context.has_ssh_agent else "",
        "mends": _patch_policy(context, sandbox),
        "wall": wall.launcher_policy(context, sandbox),
    }


def make_plan(context: Context) -> Plan:
    """Builds a stack's plan: its sandbox, roles, config.yaml, .env, policy files and services.

    The context must have no problems.
    """
    stack, backend = context.stack, backend_named(context.stack.backend)
    sandbox = backend.sandbox(context)
    extras = [*sandbox.extras, *extras_for_platforms(stack), *extras_for_tools(stack)]
    hermes = installation(context, extras, None if sandbox.plugin_is_ours else sandbox.plugin)
    defaults = merge(default_config(stack, context.hermes), agent.default_config(context, sandbox))
    settings = merge(merge(defaults, stack.settings), tools.fixed_config(context, sandbox))
    skill_env, skill_secrets = agent.declared_variables(context)
    config = merge(merge(settings, _managed_config(context, sandbox)), _enabled_plugins(stack, sandbox))
    services = [each for service in planners() if (each := service.plan(context, sandbox, config))]
    service_files = {name: file for each in services for name, file in each.policy_files.items()}
    for_services = [name for service in planners() for name in service.secrets]
    only_theirs = (file for file in service_files.values() if not file.get("stand_ins"))
    for_services += [name for file in only_theirs for name in file.get("secrets", ())]
    withheld = (*REGISTRY_LOGIN, *stack.agent.file_secrets, *for_services)
    secret_env = {name: name for name in stack.secrets if name not in withheld}
    secret_env |= skill_secrets | sandbox.secret_env
    write_roots = sandbox.write_roots if stack.approvals.write_roots is None else stack.approvals.write_roots
    return Plan(
        context=context,
        sandbox=sandbox,
        hermes_command=hermes.command,
        roles=[
            *account_roles(context, sandbox),
            *wall.roles(context),
            *sandbox.roles,
            *network.roles(context, sandbox, has_sidecars=wall.has_sidecars(context, config)),
            *hermes.roles,
            *agent.roles(context),
            *git.roles(context, runs_commands=not (backend.has_image or sandbox.target)),
            *browser.roles(context),
            *(role for each in services for role in each.roles),
        ],
        target_roles=target_roles(context, sandbox),
        config=with_secret_references(config) | {"_config_version": context.hermes.config_version},
        env={
            **egress_variables(stack),
            **skill_env,
            **platforms.variables(context),
            **sandbox.env,
            # Hermes 0.19 runs on the host when config.yaml does not parse, unless this is set.
            "TERMINAL_ENV": stack.backend,
            # An empty list would mean "anywhere".
            "HERMES_WRITE_SAFE_ROOT": ":".join(write_roots) or "/dev/null",
        },
        secret_env=secret_env,
        policy_files={
            "enter": {"script": "host_agent.launcher.enter"},
            "enter.json": {"data": _entry(context, sandbox, hermes.command)},
            "mended-hermes": {"script": "host_agent.in_hermes.command_line"},
            **wall.policy_files(context, sandbox, hermes.command, with_secret_references(config)),
            **sandbox.policy_files,
            **agent.policy_files(context),
            **git.policy_files(context, sandbox),
            **browser.policy_files(context),
            **service_files,
        },
        allowed_hosts=allowed_hosts(context, sandbox),
        listeners=platforms.listeners(context),
        services=[each.service for each in services],
        exposures=list(exposures(context, sandbox, secret_env.values())),
    )
