# yaml-language-server: $schema=schema.json
# A bot that anyone may talk to, so its sandbox has no network and keeps nothing.
# First: hermes-stacks secret set STACK TELEGRAM_BOT_TOKEN
#        hermes-stacks secret set STACK OPENROUTER_API_KEY
config:
  hermes:schema: 2
  hermes:extends: [prod]
  hermes:host: admin@gw1.example.com
  hermes:persistent: false
  hermes:workspace: {writable: false}
  hermes:timeout: 30s
  hermes:docker: {cap_drop: [SETUID, SETGID]}
  hermes:model: {provider: openrouter, name: some/model}
  hermes:agent: {soul: agents/STACK/SOUL.md, toolsets: [terminal, file, memory]}
  hermes:gateway: {telegram: {public: true}}
  hermes:settings: {memory: {write_approval: true}}
