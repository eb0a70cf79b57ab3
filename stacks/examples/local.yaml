# yaml-language-server: $schema=schema.json
# NO SANDBOX: commands run directly on the host. The account is all that confines them.
config:
  hermes:schema: 2
  hermes:host: admin@gw1.example.com
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: local
