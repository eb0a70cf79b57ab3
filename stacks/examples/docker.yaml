# yaml-language-server: $schema=schema.json
# A hardened, rootless container on a server. docs/reference.md has every key.
config:
  hermes:schema: 2
  hermes:host: admin@gw1.example.com  # or an ssh_config alias; it needs sudo without a password
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: docker
  hermes:image: python:3.12-slim
  hermes:limits: {cpus: 2, memory: 4GiB, processes: 256}
  hermes:network: none  # or `open`
  # hermes:model: {provider: openrouter, name: some/model}
  # hermes:gateway: {telegram: {allowed_users: ["1234"], home_channel: "1234"}}
