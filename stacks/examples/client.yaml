# yaml-language-server: $schema=schema.json
# One of an agency's clients. docs/agency.md is the guide.
config:
  hermes:schema: 2
  hermes:extends: [agency]
  hermes:host: gw1  # an ssh_config alias
  hermes:env: {CLIENT: "STACK"}
  hermes:agent: {soul: agents/STACK/SOUL.md}
  # hermes:account: {egress: {allow: [example.com]}}
  # hermes:model: {provider: openrouter, name: some/model}
  # hermes:gateway: {telegram: {allowed_users: ["1234"], home_channel: "1234"}}
