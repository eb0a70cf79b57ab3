# yaml-language-server: $schema=../schema.json
# One client among others on a shared host.
config:
  hermes:extends: [base]
  hermes:account:
    isolated: true
    limits: {cpus: 2, memory: 4GiB, processes: 1024, disk: 20GiB}
    egress: {allow: []}  # the model's and the gateway's hosts are added
  hermes:budget: {daily: 10, monthly: 100}  # US dollars
