# yaml-language-server: $schema=../schema.json
# No network for commands, and a ceiling for the whole account.
config:
  hermes:extends: [base]
  hermes:network: none
  hermes:account:
    limits: {cpus: 2, memory: 6GiB, processes: 1024}
  hermes:approvals:
    deny: ["*git push*"]
