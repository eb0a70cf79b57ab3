# yaml-language-server: $schema=schema.json
# bubblewrap on this machine, as you. docs/reference.md has every key.
config:
  hermes:schema: 2
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: bubblewrap
  # hermes:network: none
  # hermes:model: {provider: openrouter, name: some/model}
