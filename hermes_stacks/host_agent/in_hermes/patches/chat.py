"""Patches by which what Hermes tells a chat, the model, its logs and `status` suits a stack."""

from __future__ import annotations

import functools
import importlib
import re
import sys
from typing import Any

from hermes_stacks.host_agent.in_hermes.patching import Policy, patch
from hermes_stacks.host_agent.system.env_file import read_env
from hermes_stacks.host_agent.system.masking import Mask

_ON_ITS_OWN_SKILL = re.compile(
    r" Load the `hermes-agent` skill [^\n]*two differ\.|Whenever the user [^\n]*`hermes-agent` skill [^\n]*\n"
)
_SEALED = "A stack's settings cannot be changed from a chat."
_TRUE_WORDS = {
    "gateway.model.saved_global": f"This is for this session only. {_SEALED} Its operator can set `model`.",
    "gateway.set_home.save_failed": f"{_SEALED} Its operator can set `home_channel` to this chat's id.",
    **dict.fromkeys(
        ("gateway.approve.always_singular", "gateway.approve.always_plural"),
        f"Approved until the gateway restarts. {_SEALED} Its operator can set `settings.command_allowlist`.",
    ),
}


@patch("in_prompt", "agent.conversation_loop:_stored_prompt_matches_runtime")
def _system_prompt(policy: Policy, original: Any, agent: Any, prompt: str) -> Any:
    """Makes Hermes rebuild a stored system prompt that lacks the stack's persona or skills.

    A conversation keeps the prompt that it began with, and on a chat platform it may never end.
    """
    wanted, load = policy["in_prompt"], importlib.import_module("agent.prompt_builder").load_soul_md
    parts = [f"- {name}" for name in wanted["skills"]] + ([load() or ""] if wanted["soul"] else [])
    return all(part in prompt for part in parts) and original(agent, prompt)


@patch("version", "run_agent:AIAgent._build_system_prompt")
def _missing_skill(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes mention its skill `hermes-agent` only if it has it.

    Hermes 0.19 sends the model to that skill, which PyPI's package lacks.
    """
    prompt = original(*given, **named)
    return prompt if "- hermes-agent:" in prompt else _ON_ITS_OWN_SKILL.sub("", prompt)


@functools.cache
def _mask_of(home: str, *names: str) -> Mask:
    return Mask(value for name, value in read_env(home).items() if name in names)


@patch("secret_names", "agent.redact:RedactingFormatter.format")
def _log_line(policy: Policy, original: Any, *given: Any) -> Any:
    """Makes Hermes mask the stack's secrets in its logs.

    By itself it hides only what has the shape of a valid key, and logs a token that was refused.
    """
    return _mask_of(policy["home"], *policy["secret_names"])(original(*given))


@patch("sealed", "gateway.run:GatewayRunner._request_slash_confirm")
def _confirmation(policy: Policy, original: Any, runner: Any, *, handler: Any, **named: Any) -> Any:
    async def confirm(choice: str) -> Any:
        said = await handler("once" if choice == "always" else choice)
        return f"{said}\n\nIt will ask again next time. {_SEALED}" if choice == "always" else said

    return original(runner, handler=confirm, **named)


@patch("sealed", "agent.i18n:t")
def _words(policy: Policy, original: Any, key: str, *more: Any, **named: Any) -> Any:
    return _TRUE_WORDS.get(key) or original(key, *more, **named)


@patch("sealed", "tools.approval:register_gateway_notify")
def _approval_buttons(policy: Policy, original: Any, session: str, ask: Any) -> Any:
    return original(session, lambda request: ask({**request, "allow_permanent": False}))


@patch("sealed", "gateway.run:GatewayRunner._deliver_platform_notice")
async def _notice(policy: Policy, original: Any, runner: Any, source: Any, content: str) -> None:
    if "sethome" not in content:
        await original(runner, source, content)


@patch("sealed", "telegram._bot:Bot.get_updates")
async def _revoked_token(policy: Policy, original: Any, *given: Any, **named: Any) -> Any:
    """Makes Hermes report Telegram as failed once its token is revoked.

    The library stops asking for messages for good, and Hermes would go on saying `connected`.
    """
    try:
        return await original(*given, **named)
    except sys.modules["telegram.error"].InvalidToken:
        importlib.import_module("gateway.status").write_runtime_status(
            platform="telegram", platform_state="fatal", error_message="the token is no longer accepted"
        )
        raise
