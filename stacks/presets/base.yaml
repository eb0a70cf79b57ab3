# yaml-language-server: $schema=../schema.json
# What every server should have: a pinned Hermes, a rootless container, and a few commands ruled out.
config:
  hermes:account: {mode: dedicated}
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: docker
  hermes:image: python:3.12-slim
  hermes:limits: {cpus: 1, memory: 2GiB, processes: 256}
  hermes:approvals:
    deny: ["*git push --force*"]
