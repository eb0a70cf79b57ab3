"""The tools of Hermes that a stack can offer. One that a later Hermes adds is withheld until it is listed."""

# With each name that a tool has had. Not browser_exec, browser_cdp or browser_vault, which act beside Hermes.
_DEFAULT = {
    "browser": """web_search browser_navigate browser_snapshot browser_click browser_type browser_scroll
        browser_back browser_press browser_get_images browser_vision browser_console browser_dialog""",
    "clarify": "clarify",
    "code_execution": "execute_code",
    "context_engine": "",
    "cronjob": "cronjob cronjob_manage",
    "delegation": "delegate_task",
    "feishu_doc": "feishu_doc_read",
    "feishu_drive": """feishu_drive_list_comments feishu_drive_list_comment_replies feishu_drive_reply_comment
        feishu_drive_add_comment""",
    "file": "read_file write_file patch search_files",
    "homeassistant": "ha_list_entities ha_get_state ha_list_services ha_call_service",
    "image_gen": "image_generate",
    "memory": "memory",
    "search": "web_search",
    "session_search": "session_search",
    "skills": "skills_list skill_view skill_manage",
    "terminal": "terminal process process_manage",
    "todo": "todo todo_list",
    "tts": "text_to_speech",
    "vision": "vision_analyze",
    "web": "web_search web_extract",
    "x_search": "x_search",
    "yuanbao": "yb_query_group_info yb_query_group_members yb_send_dm yb_search_sticker yb_send_sticker",
}
_ON_REQUEST = {
    "a2a": "a2a_discover a2a_call a2a_list a2a_history a2a_orchestrate",
    "discord": "discord",
    "discord_admin": "discord_admin",
    "spotify": """spotify_playback spotify_devices spotify_queue spotify_search spotify_playlists
        spotify_albums spotify_library""",
    "video": "video_analyze",
    "video_gen": "video_generate xai_video_edit xai_video_extend",
}
DEFAULT_TOOLSETS = tuple(_DEFAULT)
SAFE_TOOLS = {name: tools.split() for name, tools in (_DEFAULT | _ON_REQUEST).items()}
UNSAFE_TOOLSETS = {
    "computer_use": "drives the host's desktop",
    "connections": "connects Hermes to services of the model's choice",
    "kanban": "starts other Hermes processes",
    "project": "opens folders of the host",
}
# With any of these, Hermes uses a browser that runs elsewhere.
REMOTE_BROWSER_SETTINGS = ("cdp_url", "cloud_provider")
REMOTE_BROWSER_SECRETS = ("BROWSER_CDP_URL", "BROWSERBASE_API_KEY", "BROWSER_USE_API_KEY", "CAMOFOX_URL")
_SEARCH = (
    "a search service's key, such as the secret FIRECRAWL_API_KEY",
    "FIRECRAWL_ EXA_ PARALLEL_ TAVILY_ BRAVE_ SEARXNG_",
    "web",
)
# What a toolset needs, how the secrets that may provide it begin, and the section of `settings` that may.
TOOLSET_NEEDS = {
    "browser": (
        "a browser: `settings.browser.cdp_url`, or the programs agent-browser and Chromium on the host",
        "BROWSER CAMOFOX_",
        "browser",
    ),
    "web": _SEARCH,
    "search": _SEARCH,
    "image_gen": ("an image service's key, such as the secret FAL_KEY", "FAL_", "image_gen"),
    "video_gen": ("a video service's key, such as the secret FAL_KEY", "FAL_ XAI_", "video_gen"),
    "x_search": ("the secret XAI_API_KEY, or a login at xAI", "XAI_", "x_search"),
    "homeassistant": ("the secret HASS_TOKEN", "HASS_TOKEN", ""),
}
