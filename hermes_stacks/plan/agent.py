"""`agent`: the persona, skills, MCP servers and jobs."""

import re
import zlib
from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.env_values import why_unwritable
from hermes_stacks.hermes.locks import uv_name
from hermes_stacks.hermes.passthrough import is_hermes_own_variable
from hermes_stacks.hermes.skills import Skill
from hermes_stacks.host_agent.in_hermes.adapters import PRIVATE
from hermes_stacks.host_agent.in_hermes.job_rules import STACK_JOB
from hermes_stacks.host_agent.update import agent_files as on_host
from hermes_stacks.plan import tools
from hermes_stacks.spec.agent import Job, McpServer, OwnJobs
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.spec.proxy import proxy_variables
from hermes_stacks.spec.schedules import as_hermes_keeps_it, never_comes
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree, leaves

# As in Hermes 0.19. Later ones have no limit for a turn.
_CALLS_A_TURN, _CALLS_A_SUBAGENT = 90, 50
_TURNS_A_MESSAGE = 3
_HERMES_OWN_FILES = (
    "SOUL.md",
    "gateway.json",
    "gateway_state.json",
    "gateway_patches.json",
    "active_profile",
)
_HERMES_OWN_FOLDERS = ("skills", "scripts", "cron", "logs", "cache", "hooks", "plugins", "sandboxes")
_IN_SKILLS = re.compile(r"""(?:HERMES_HOME|\.hermes)[}"']*/(skills/[\w./-]+)""")


def has_contents(stack: Stack) -> bool:
    agent = stack.agent
    return bool(agent.sources or agent.jobs or agent.credential_files or agent.timezone)


def skills_of(context: Context) -> dict[str, Skill]:
    """Returns the agent's skills, parsed from their SKILL.md files, by their key."""
    heads = (
        file
        for file in context.files
        if file.path.removeprefix(on_host.SKILLS).split("/")[2:] == ["SKILL.md"]
    )
    return {file.key: Skill.of(file.text) for file in heads}


def own_jobs(stack: Stack) -> OwnJobs:
    is_public = stack.gateway and any(platform.public for platform in stack.gateway.platforms.values())
    return stack.agent.own_jobs or (OwnJobs(most=0) if is_public else OwnJobs())


def _calls_a_turn(stack: Stack) -> int | None:
    """Returns the limit on model calls in one turn, or None if `settings` lifts it."""
    own = stack.settings.get("agent")
    given = (own.get("max_turns") if isinstance(own, dict) else None, stack.settings.get("max_turns"))
    calls = str(next((each for each in given if each is not None), _CALLS_A_TURN))
    return int(calls) or None if calls.isdecimal() and len(calls) < 10 else None


def patch_policy(context: Context, sandbox: Sandbox) -> Tree:
    """Returns the policy for the patches of tools, jobs and model calls."""
    stack, is_newer = context.stack, context.hermes.has("chat_loops")
    return tools.patch_policy(stack, sandbox) | {
        "own_jobs": own_jobs(stack).model_dump(),
        "model_calls": _TURNS_A_MESSAGE * (_calls_a_turn(stack) or _CALLS_A_TURN),
        "chat_loops": is_newer,
        "goal_gates": is_newer and "isolated" in sandbox.guarantees,
    }


def _uv_folder(context: Context) -> str:
    return f"{context.layout.software}/uv/{uv_name()}"


def _server(context: Context, name: str, server: McpServer) -> Tree:
    if server.url:
        return {"url": server.url, "headers": dict(server.headers) or None}
    command = f"{_uv_folder(context)}/bin/uvx" if server.command == "uvx" else server.command
    # Hermes hands a server none of its own variables.
    ours = proxy_variables(context.stack) | context.variables_for_broker(f"agent.mcp.{name}")
    return {
        "command": command,
        "args": server.args,
        "env": ours | server.env or None,
    }


def config(context: Context) -> Tree:
    stack, agent = context.stack, context.stack.agent
    found: Tree = {"timezone": agent.timezone}
    if agent.mcp:
        found["mcp_servers"] = {name: _server(context, name, server) for name, server in agent.mcp.items()}
    if agent.credential_files:
        found["terminal"] = {"credential_files": sorted(agent.credential_files)}
    return found | tools.config(stack)


def default_config(context: Context, sandbox: Sandbox) -> Tree:
    stack = context.stack
    found = tools.default_config(stack)
    if context.hermes.has("unlimited_turns"):
        found["agent"] = {"max_turns": _calls_a_turn(stack)}
        found["delegation"] = {"max_iterations": _CALLS_A_SUBAGENT}
    if stack.agent.mcp:  # `chat` would go on without a server that takes two seconds to start
        found |= dict.fromkeys(("mcp_discovery_timeout", "mcp_single_query_discovery_timeout"), 60)
    # Otherwise `MEDIA:/any/path` sends a file of the host. The sandbox's own come through our outbox.
    if stack.gateway and "isolated" in sandbox.guarantees:
        found["gateway"] = {"strict": True, "trust_recent_files": False}
    return found


def declared_variables(context: Context) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the plain and the secret variables of `env` that skills declare, for .env.

    Without them, Hermes tells the model of a missing setup.
    """
    stack, switches = context.stack, {name for needs in NEEDS.values() for name in needs.turned_on_by}
    declared = {name for skill in skills_of(context).values() for name in skill.variables}
    names = {name for name in declared - switches - stack.secrets.keys() if not is_hermes_own_variable(name)}
    plain = {k: v for k, v in context.plain_variables.items() if k in names and not why_unwritable(k, v)}
    return plain, {name: secret for name, secret in context.secret_variables.items() if name in names}


def roles(context: Context) -> list[Role]:
    commands = {server.command for server in context.stack.agent.mcp.values()}
    variables: Tree = {"uv": {"prefix": _uv_folder(context)}} if "uvx" in commands else {}
    variables |= {"npx": True} if "npx" in commands else {}
    tests = {"uv": "python3 -c 'import ensurepip'", "npx": "command -v npx"}
    has_all = " && ".join(tests[name] for name in variables)
    return [Role("hermes_runners", variables, needs_root_unless=("sh", "-c", has_all))] if variables else []


def _job(context: Context, name: str, job: Job) -> Tree:
    """Returns a job in the form of Hermes's cron/jobs.json."""
    script = {"script": on_host.script_of(name, job.script).removeprefix("scripts/")} if job.script else {}
    content = "".join(file.encoded for file in context.files if file.key == f"agent.jobs.{name}.script")
    return script | {
        "stack_script": f"{zlib.crc32(content.encode()):08x}",
        "name": name,
        "prompt": job.prompt or "",
        "no_agent": not job.prompt,
        "schedule": as_hermes_keeps_it(job.schedule),
        "deliver": job.deliver,
        "enabled": True,
        "stack_timezone": context.stack.agent.timezone or "",
    }


def policy_files(context: Context) -> dict[str, Tree]:
    agent = context.stack.agent
    wanted = {
        "jobs": {STACK_JOB + name: _job(context, name, job) for name, job in agent.jobs.items()},
        "credential_files": {name: reference.secret for name, reference in agent.credential_files.items()},
    }
    files: dict[str, Tree] = {on_host.WANTED: {"data": wanted}} if any(wanted.values()) else {}
    return files | (
        {on_host.SECRETS: {"secrets": agent.credential_secrets}} if agent.credential_files else {}
    )


def _job_problems(stack: Stack) -> Iterator[Problem]:
    if stack.agent.jobs and not stack.gateway:
        yield Problem(
            "agent.jobs",
            "only a gateway runs jobs",
            "add `gateway`; write `gateway: {}` for one without any platform",
        )
    elif "cronjob" in (stack.agent.toolsets or ()) and not stack.gateway:
        yield ValidationWarning(
            "agent.toolsets", "without a gateway, nothing runs the jobs of `cronjob`", "add `gateway`"
        )
    platforms = stack.gateway.platforms if stack.gateway else {}
    for name, job in stack.agent.jobs.items():
        if never_comes(job.schedule):
            message = f"`{job.schedule}` names a day that its months do not have"
            yield Problem(f"agent.jobs.{name}.schedule", message, "choose an earlier day, or another month")
        key, (platform, _, chat) = f"agent.jobs.{name}.deliver", job.deliver.partition(":")
        if job.deliver != "local" and platform not in platforms:
            yield Problem(key, f"the gateway has no `{platform}`", suggest(platform, ["local", *platforms]))
        elif platform in platforms and not (chat or platforms[platform].home_channel):
            yield Problem(
                key, "names no chat", f"add `gateway.{platform}.home_channel`, or write {platform}:CHAT"
            )


def _file_problems(context: Context) -> Iterator[Problem]:
    stack = context.stack
    for name, reference in stack.agent.credential_files.items():
        key = f"agent.credential_files.{name}"
        yield from context.missing_secret(key, reference.secret)
        is_taken = name in (*_HERMES_OWN_FILES, *_HERMES_OWN_FOLDERS) or name.endswith((".db", ".own"))
        if is_taken or f"{name}/".startswith((*PRIVATE, "stack-")):
            yield Problem(key, "is a name that Hermes's home needs for itself", "choose another")
        if reference.secret in REGISTRY_LOGIN:
            yield Problem(key, f"{reference.secret} is never given to the agent", "use another secret")
    for key, skill in skills_of(context).items():
        for name in (name for name in skill.variables if name not in stack.env):
            fix = f"add `{name}: {{secret: {name}}}` to `env`"
            yield ValidationWarning(key, f"the skill {skill.name} asks for the variable {name}", fix)
        for name in (name for name in skill.credential_files if name not in stack.agent.credential_files):
            fix = f"add `{name}: {{secret: NAME}}` to `agent.credential_files`"
            yield ValidationWarning(key, f"the skill {skill.name} asks for the file {name}", fix)


def _skill_path_problems(context: Context) -> Iterator[Problem]:
    """Warns of each skill whose files name a path that the skill does not have in the Hermes home.

    A skill from a collection may look for its scripts under the category that it had there.
    """
    names = {skill.name for skill in skills_of(context).values()}
    found: dict[tuple[str, str], str] = {}
    for file in (file for file in context.files if file.path.startswith(on_host.SKILLS)):
        for path in _IN_SKILLS.findall(file.text):
            parts = path.split("/")
            if (name := next(filter(names.__contains__, parts), None)) and parts[1] != "hermes-stacks":
                found[file.key, "/".join(parts[: parts.index(name) + 1])] = f"{on_host.SKILLS}/{name}"
    for (key, named), real in found.items():
        message = f"names {named} in the Hermes home, but a stack's skill is in {real}"
        yield ValidationWarning(key, message, f"write {real} in the skill's files")


def _speech_problems(context: Context) -> Iterator[Problem]:
    """Refuses a `command` under `settings.tts` or `settings.stt` where Hermes has a wall.

    Such a command exchanges files with Hermes, which a sidecar cannot.
    """
    for path, _ in leaves(context.stack.settings) if context.has_wall else ():
        if path[0] in ("tts", "stt") and path[-1] == "command":
            message = "would run beside Hermes, outside any sandbox"
            yield Problem(f"settings.{'.'.join(path)}", message, "use one of Hermes's own speech providers")


def problems(context: Context, sandbox: Sandbox) -> Iterator[Problem]:
    yield from _job_problems(context.stack)
    yield from _file_problems(context)
    yield from _skill_path_problems(context)
    yield from _speech_problems(context)
    yield from tools.problems(context, sandbox)
    if not _calls_a_turn(context.stack):
        message = "would let one message call the model without end"
        yield Problem("settings.agent.max_turns", message, "give a number, such as 500")
