# yaml-language-server: $schema=schema.json
# The Docker that this machine already has, such as Docker Desktop. It needs no root.
config:
  hermes:schema: 2
  hermes:host: {address: local, sudo: false}
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: docker
  hermes:docker: {daemon: existing}
  hermes:image: python:3.12-slim
  # hermes:private_networks: unfiltered   # on a Linux without nftables; see docs/network.md
