# yaml-language-server: $schema=schema.json
# Commands can read the code, and change nothing.
config:
  hermes:schema: 2
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: docker
  hermes:image: python:3.12-slim
  hermes:workspace: {path: ~/code/under-audit, writable: false}
  hermes:network: none
  hermes:persistent: false
