# yaml-language-server: $schema=schema.json
# A bot that reads the sites that you list, with a dashboard. docs/browser.md is the guide.
# First: hermes-stacks secret set STACK TELEGRAM_BOT_TOKEN
#        hermes-stacks secret set STACK OPENROUTER_API_KEY
#        hermes-stacks secret set STACK DASHBOARD_PASSWORD    (unless `new` has generated it)
config:
  hermes:schema: 2
  hermes:extends: [base]
  hermes:host: admin@gw1.example.com
  hermes:model: {provider: openrouter, name: anthropic/claude-sonnet-5}
  hermes:budget: {daily: 10}
  hermes:account:
    egress: {allow: ["*.wikipedia.org", "*.wikimedia.org"]}
  hermes:agent: {toolsets: [browser, terminal, file, memory]}
  hermes:gateway: {telegram: {allowed_users: ["1234"]}}
  hermes:dashboard: {}
