# yaml-language-server: $schema=schema.json
# A whole agent: a persona, a skill, an MCP server, a weekly job, a bot and an API. docs/agent.md is the guide.
# First: hermes-stacks secret set STACK TELEGRAM_BOT_TOKEN
#        hermes-stacks secret set STACK OPENROUTER_API_KEY
#        hermes-stacks secret set STACK API_SERVER_KEY    (unless `new` has generated it)
config:
  hermes:schema: 2
  hermes:extends: [base]
  hermes:host: admin@gw1.example.com
  hermes:model: {provider: openrouter, name: some/model}
  hermes:agent:
    soul: agents/STACK/SOUL.md
    skills: [agents/STACK/skills/weekly-report]
    toolsets: [terminal, file, memory, cronjob]
    timezone: Europe/Berlin
    mcp:
      clock: {command: uvx, args: [mcp-server-time]}
    jobs:
      report: {schedule: "0 8 * * 1", prompt: Make the weekly report., deliver: telegram}
  hermes:gateway:
    telegram: {allowed_users: ["1234"], home_channel: "1234"}
    api: {port: auto, domain: agent.example.com}
