# yaml-language-server: $schema=schema.json
# Rootless Podman, where Docker is not wanted.
config:
  hermes:schema: 2
  hermes:extends: [base]
  hermes:host: admin@gw1.example.com
  hermes:docker: {runtime: podman}
