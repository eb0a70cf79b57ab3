"""The keys of config.yaml that are the same on every backend."""

from hermes_stacks.hermes.versions import Feature, Hermes
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.variables import SecretRef
from hermes_stacks.trees import Tree, map_scalars, merge


def common_config(stack: Stack, hermes: Hermes) -> Tree:
    approvals, model = stack.approvals, stack.model
    config: Tree = {
        "terminal": {"backend": stack.backend, "timeout": stack.timeout},
        "model": model
        and {
            "provider": model.provider,
            "default": model.name,
            "base_url": model.base_url,
            "api_key": model.api_key,
        },
        "approvals": {
            "mode": approvals.mode,
            "cron_mode": approvals.cron,
            "timeout": approvals.timeout,
            "deny": approvals.deny,
        },
        "gateway": stack.gateway and {"allow_all_users": False},
        "skills": {"write_approval": approvals.skill_writes},
        "tool_loop_guardrails": {"warnings_enabled": True, "hard_stop_enabled": True},
    }
    newer: dict[Feature, Tree] = {
        "degraded_mode": {"terminal": {"degraded_mode": "fail"}},
        "unattended_approvals": {"approvals": {"single_query_mode": "deny", "unattended_mode": "deny"}},
        "desktop_placement": {"bot_desktop": {"placement": "terminal"}},
        "non_interactive_hard_stop": {"tool_loop_guardrails": {"non_interactive_hard_stop_enabled": True}},
    }
    for feature, keys in newer.items():
        if hermes.has(feature):
            config = merge(config, keys)
    return merge({}, config)


def with_secret_references(config: Tree) -> Tree:
    """Replaces each reference to a secret with `${NAME}`.

    Hermes fills that from .env, so config.yaml itself holds no secret.
    """

    def written(value: object) -> object:
        return f"{getattr(value, 'prefix', '')}${{{value.secret}}}" if isinstance(value, SecretRef) else value

    return dict(map_scalars(config, written))
