# yaml-language-server: $schema=schema.json
# A bot that works on your repositories, and reaches only them and the package registries. docs/coding.md is the guide.
# First: hermes-stacks secret set STACK GIT_TOKEN
#        hermes-stacks secret set STACK TELEGRAM_BOT_TOKEN
#        hermes-stacks secret set STACK OPENROUTER_API_KEY
config:
  hermes:schema: 2
  hermes:extends: [base]
  hermes:host: admin@gw1.example.com
  hermes:image: {build: images/sandbox}
  hermes:limits: {cpus: 2, memory: 4GiB, processes: 1024}
  hermes:timeout: 15m
  hermes:model: {provider: openrouter, name: anthropic/claude-sonnet-5}
  hermes:budget: {daily: 20}
  hermes:account:
    egress: {packages: [pypi, npm, apt]}  # the hosts of git, the model and Telegram are added
  hermes:agent:
    git:
      name: STACK agent
      email: agent@example.com
      https: {github.com: {secret: GIT_TOKEN}}
  hermes:gateway: {telegram: {allowed_users: ["1234"]}}
