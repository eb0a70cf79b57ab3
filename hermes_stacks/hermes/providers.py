"""The model providers of Hermes 0.19. Later versions keep these, and add more."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    keys: str = ""
    """Any one of these secrets will do."""
    hosts: str = ""
    aliases: str = ""
    extra: str = ""


PROVIDERS = {
    "openrouter": Provider("OPENROUTER_API_KEY", "openrouter.ai", "or"),
    "anthropic": Provider(
        "ANTHROPIC_API_KEY ANTHROPIC_TOKEN CLAUDE_CODE_OAUTH_TOKEN",
        "api.anthropic.com",
        "claude claude-oauth claude-code",
        "anthropic",
    ),
    "openai-api": Provider("OPENAI_API_KEY", "api.openai.com"),
    "custom": Provider(aliases="ollama local vllm llamacpp llama.cpp llama-cpp"),
    "alibaba": Provider(
        "DASHSCOPE_API_KEY", "dashscope-intl.aliyuncs.com", "dashscope alibaba-cloud qwen-dashscope"
    ),
    "alibaba-coding-plan": Provider(
        "ALIBABA_CODING_PLAN_API_KEY DASHSCOPE_API_KEY",
        "coding-intl.dashscope.aliyuncs.com",
        "alibaba-coding alibaba_coding alibaba_coding_plan dashscope-coding",
    ),
    "arcee": Provider("ARCEEAI_API_KEY", "api.arcee.ai", "arcee-ai arceeai"),
    "azure-foundry": Provider(aliases="azure azure-ai-foundry azure-ai"),
    "bedrock": Provider(aliases="aws aws-bedrock amazon-bedrock amazon", extra="bedrock"),
    "copilot": Provider(aliases="github-copilot github-models github-model github"),
    "copilot-acp": Provider(aliases="github-copilot-acp copilot-acp-agent"),
    "deepinfra": Provider("DEEPINFRA_API_KEY", "api.deepinfra.com", "deep-infra deepinfra-ai"),
    "deepseek": Provider("DEEPSEEK_API_KEY", "api.deepseek.com", "deepseek-chat"),
    "fireworks": Provider("FIREWORKS_API_KEY", "api.fireworks.ai", "fireworks-ai fw"),
    "gemini": Provider(
        "GOOGLE_API_KEY GEMINI_API_KEY",
        "generativelanguage.googleapis.com",
        "google google-gemini google-ai-studio",
    ),
    "gmi": Provider("GMI_API_KEY", "api.gmi-serving.com", "gmi-cloud gmicloud"),
    "huggingface": Provider("HF_TOKEN", "", "hf hugging-face huggingface-hub"),
    "kilocode": Provider("KILOCODE_API_KEY", "api.kilo.ai", "kilo kilo-code kilo-gateway"),
    "kimi-coding": Provider(
        "KIMI_API_KEY KIMI_CODING_API_KEY",
        "api.moonshot.ai api.kimi.com",
        "kimi moonshot kimi-for-coding",
        "anthropic",
    ),
    "kimi-coding-cn": Provider("KIMI_CN_API_KEY", "api.moonshot.cn", "kimi-cn moonshot-cn"),
    "lmstudio": Provider(aliases="lm-studio lm_studio"),
    "minimax": Provider("MINIMAX_API_KEY", "api.minimax.io", "mini-max", "anthropic"),
    "minimax-cn": Provider("MINIMAX_CN_API_KEY", "api.minimaxi.com", "minimax-china minimax_cn", "anthropic"),
    "novita": Provider("NOVITA_API_KEY", "api.novita.ai", "novita-ai novitaai"),
    "nvidia": Provider("NVIDIA_API_KEY", "integrate.api.nvidia.com", "nvidia-nim"),
    "ollama-cloud": Provider("OLLAMA_API_KEY", "ollama.com", "ollama_cloud"),
    "opencode-go": Provider(
        "OPENCODE_GO_API_KEY", "opencode.ai", "go opencode_go opencode-go-sub", "anthropic"
    ),
    "opencode-zen": Provider("OPENCODE_ZEN_API_KEY", "opencode.ai", "opencode opencode_zen zen", "anthropic"),
    "stepfun": Provider("STEPFUN_API_KEY", "api.stepfun.ai", "step stepfun-coding-plan"),
    "tencent-tokenhub": Provider(
        "TOKENHUB_API_KEY", "tokenhub.tencentmaas.com", "tencent tokenhub tencent-cloud tencentmaas"
    ),
    "upstage": Provider("UPSTAGE_API_KEY", "api.upstage.ai", "solar"),
    "vertex": Provider(aliases="google-vertex vertex-ai gcp-vertex", extra="vertex"),
    "xai": Provider("XAI_API_KEY", "api.x.ai", "grok x-ai x.ai"),
    "xiaomi": Provider("XIAOMI_API_KEY", "api.xiaomimimo.com", "mimo xiaomi-mimo"),
    "zai": Provider("GLM_API_KEY ZAI_API_KEY Z_AI_API_KEY", "api.z.ai", "glm z-ai z.ai zhipu"),
    # Subscriptions, which take a login in place of a key.
    "nous": Provider(
        "", "inference-api.nousresearch.com portal.nousresearch.com", "nous-portal nousresearch"
    ),
    "openai-codex": Provider("", "chatgpt.com auth.openai.com", "codex openai_codex"),
    "xai-oauth": Provider("", "api.x.ai auth.x.ai", "x-ai-oauth grok-oauth xai-grok-oauth"),
    "qwen-oauth": Provider("", "portal.qwen.ai chat.qwen.ai", "qwen qwen-portal qwen-cli"),
    "minimax-oauth": Provider(
        "", "api.minimax.io", "minimax-portal minimax-global minimax_oauth minimax-oauth-io", "anthropic"
    ),
    # Hermes chooses among the others.
    "auto": Provider(),
    "moa": Provider(),
}
_BY_ANY_NAME = {alias: each for name, each in PROVIDERS.items() for alias in (name, *each.aliases.split())}


def provider_named(name: str) -> Provider | None:
    return _BY_ANY_NAME.get(name.lower())
