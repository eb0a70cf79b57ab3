# yaml-language-server: $schema=schema.json
# A lasting workspace at Daytona, stopped between sessions. Give each stack an organization of its own:
# within one, every Hermes resumes the same sandbox. Before `up`:
#   hermes-stacks secret set STACK DAYTONA_API_KEY    (with write:sandboxes and delete:sandboxes)
config:
  hermes:schema: 2
  hermes:backend: daytona
  hermes:install: {pypi: "0.19.0"}
  # Daytona keeps a sandbox as it was made, so choose these before the agent's first command.
  hermes:image: python:3.12-slim
  hermes:limits: {cpus: 2, memory: 4GiB, disk: 10GiB}
  hermes:daytona:
    region: eu
    # exclusive: true  # nothing else uses the organization, so `purge` may delete the sandbox
  # hermes:model: {provider: openrouter, name: some/model}
