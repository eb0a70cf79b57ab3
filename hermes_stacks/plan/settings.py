"""Which of Hermes's own keys `settings` may have."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem, ValidationWarning
from hermes_stacks.hermes.vocabulary import top_settings
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.variables import steers_hermes
from hermes_stacks.trees import MISSING, KeyPath, Tree, leaves, lookup

# Every other terminal key decides where or with what commands run.
FREE_TERMINAL_KEYS = (
    *("lifetime_seconds", "daemon_term_grace_seconds", "font_family", "sync_back_max_bytes"),
    *("shell_init_files", "auto_source_bashrc"),
)
_ALWAYS_MANAGED = (
    ("_config_version",),
    ("plugins", "disabled"),
    ("plugins", "isolation"),
    ("gateway", "allow_all_users"),
)
# The stack's own key for each setting, or for all that begin so.
_INSTEAD = {
    "terminal.credential_files": "agent.credential_files",
    "terminal.env_passthrough": "env",
    "terminal.docker_env": "env",
    "terminal.docker_forward_env": "env",
    "terminal.docker_volumes": "mounts",
    "terminal.docker_network": "network",
    "terminal.docker_extra_args": "docker.extra_args",
    "terminal.container_persistent": "persistent",
    "terminal.container_": "limits",
    "terminal.docker_image": "image",
    "terminal.backend": "backend",
    "terminal.cwd": "workspace",
    "terminal.timeout": "timeout",
    "approvals.": "approvals",
    "skills.write_approval": "approvals.skill_writes",
    "model.": "model",
    "timezone": "agent.timezone",
    "mcp_servers.": "agent.mcp",
    "platform_toolsets": "agent.toolsets",
    "platforms.": "gateway",
    "gateway.": "gateway",
}
# Hermes does these on its own host, whatever the backend. Patches turn them off.
_ON_THE_HOST = (("checkpoints",), ("checkpoints", "enabled"), ("skills", "inline_shell"), ("worktree",))


def _is_managed(path: KeyPath, managed: Tree) -> bool:
    ours = [*(each for each, _ in leaves(managed)), *_ALWAYS_MANAGED]
    return (
        any(path[: len(each)] == each[: len(path)] for each in ours)
        or (path[0] == "terminal" and path[-1] not in FREE_TERMINAL_KEYS)
        or steers_hermes(path[0])  # the gateway exports top-level values as variables
    )


def settings_problems(context: Context, managed: Tree) -> Iterator[Problem]:
    settings, known = context.stack.settings, top_settings(context.hermes)
    for path, value in leaves(settings):
        ours = lookup(managed, path)
        if _is_managed(path, managed) and (ours is MISSING or ours != value):
            key = ".".join(path)
            instead = next((own for start, own in _INSTEAD.items() if key.startswith(start)), None)
            fix = f"remove it, and use `{instead}`" if instead else "remove it"
            yield Problem(f"settings.{key}", "is managed by hermes-stacks", fix)
    for path in _ON_THE_HOST if context.stack.has_sandbox else ():
        if lookup(settings, path) in (True, "true"):
            reason = "would run programs outside the sandbox, so it has no effect"
            yield Problem(f"settings.{'.'.join(path)}", reason, "remove it")
    for key in (key for key in settings if key not in known and not key.isupper() and key[:1] != "_"):
        message = f"is not known as a setting of Hermes {context.hermes.series}, and may have no effect"
        yield ValidationWarning(
            f"settings.{key}", message, suggest(key, known, "check it against Hermes's manual")
        )
