"""The names that Hermes knows. tests/stacks/test_agent.py holds them to a real one."""

from hermes_stacks.hermes.versions import Hermes
from hermes_stacks.spec.gateway import NEEDS

_SETTINGS = """
    agent always_log_local approvals auxiliary bedrock browser channel_prompts checkpoints code_execution
    command_allowlist compression computer_use context context_file_max_chars credential_pool_strategies cron
    curator custom_providers dashboard delegation desktop display fallback_model fallback_providers
    file_read_max_chars filter_silence_narration gateway goals group_sessions_per_user honcho hooks
    hooks_auto_accept human_delay image_gen kanban known_plugin_toolsets logging lsp max_concurrent_sessions
    max_live_sessions mcp mcp_discovery_timeout mcp_servers memory moa model model_catalog multiplex_profiles
    network onboarding openrouter paste_collapse_char_threshold paste_collapse_threshold
    paste_collapse_threshold_fallback personalities platform_hints platform_toolsets platforms plugins
    prefill_messages_file privacy profile_routes prompt_caching provider_routing providers quick_commands
    require_mention reset_triggers secrets security server_actions session_reset sessions skills
    smart_model_routing streaming stt stt_echo_transcripts terminal thread_sessions_per_user timezone
    tool_loop_guardrails tool_output tools toolsets tts unauthorized_dm_behavior updates vertex video_gen
    voice web x_search
"""
_SETTINGS_OF_22 = """
    allow_all_users attachments auth bot_desktop bot_mode context_file_read_timeout database doctor fallback
    known_builtin_toolsets local_runtime loops mcp_single_query_discovery_timeout model_overrides models_dev
    monitoring nous proxy runtime session telemetry timeouts tool_gateway_declined_tools vault vision
    wake_word
"""
_TOOLSETS = """
    browser clarify code_execution computer_use context_engine cronjob delegation discord discord_admin
    feishu_doc feishu_drive file homeassistant image_gen kanban memory project search session_search skills
    spotify terminal todo tts video video_gen vision web x_search yuanbao
"""
_EXTRAS = """
    acp all anthropic azure-identity bedrock cli computer-use cron daytona dev dingtalk edge-tts exa fal
    feishu firecrawl google hindsight homeassistant honcho matrix mcp mem0 messaging mistral modal nemo-relay
    parallel-web pty slack sms supermemory teams termux termux-all tts-premium vertex vision voice web wecom
    youtube
"""
TOOLSETS, EXTRAS_OF_19 = _TOOLSETS.split(), _EXTRAS.split()
# The gateway reads these from the file by itself, and older versions then fill in no `${NAME}`.
GATEWAY_SECTIONS = ("platforms", "gateway", "api_server", *(name for name in NEEDS if name != "api"))


def top_settings(hermes: Hermes) -> list[str]:
    newer = _SETTINGS_OF_22.split() if hermes.has("settings_of_22") else []
    return [*_SETTINGS.split(), *GATEWAY_SECTIONS, *newer]
