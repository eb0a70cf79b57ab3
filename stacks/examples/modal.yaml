# yaml-language-server: $schema=schema.json
# An overnight batch: Hermes runs on this machine, and its commands on Modal. Before `up`:
#   hermes-stacks secret set STACK MODAL_TOKEN_ID
#   hermes-stacks secret set STACK MODAL_TOKEN_SECRET
# Modal's credential is proven with the extra hermes-stacks[modal].
config:
  hermes:schema: 2
  hermes:backend: modal
  hermes:install: {pypi: "0.19.0"}
  hermes:image: python:3.12-slim
  hermes:limits: {cpus: 4, memory: 8GiB}  # reserved; Modal lets a sandbox use more
  hermes:timeout: 10m  # of one command; a sandbox lives for an hour, so save results elsewhere as you go
  hermes:persistent: false  # each run starts from the image, and leaves no snapshot behind
  # An environment that nothing else uses lets `purge` end the sandboxes that a killed run leaves.
  # hermes:modal: {environment: STACK, exclusive: true}
  # hermes:model: {provider: openrouter, name: some/model}
