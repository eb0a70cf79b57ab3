# yaml-language-server: $schema=schema.json
# bubblewrap on this machine, as you. docs/reference.md has every key.
config:
  hermes:schema: 1
  hermes:backend: bubblewrap
  # hermes:network: none
  # hermes:model: {provider: openrouter, name: some/model}
