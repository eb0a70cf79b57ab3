# yaml-language-server: $schema=schema.json
# NO SANDBOX: commands run on this machine, as you. It is for a container or a machine that you can throw away.
config:
  hermes:schema: 2
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: local
