# yaml-language-server: $schema=schema.json
# Private files, and a model on the same machine. Commands have no network.
config:
  hermes:schema: 2
  hermes:extends: [base]
  hermes:host: admin@lab.example.com
  hermes:network: none
  hermes:mounts: [{source: /data/papers, target: /papers}]
  hermes:agent: {toolsets: [terminal, file, memory]}  # and none that reaches the web
  hermes:model: {provider: custom, name: local-model, base_url: "http://127.0.0.1:8000/v1"}
