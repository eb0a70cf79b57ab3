# yaml-language-server: $schema=schema.json
# Hermes on one host, its commands on another.
config:
  hermes:schema: 2
  hermes:host: admin@gw1.example.com
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: ssh
  hermes:ssh:
    target: admin@worker1.example.com
    # address: 10.0.0.12  # if Hermes's host reaches it by another name than you do
    key: 1  # change it to replace the key
  hermes:env: {REGION: north}
