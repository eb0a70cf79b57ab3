# yaml-language-server: $schema=../schema.json
# Like production, with less of everything.
config:
  hermes:extends: [base]
  hermes:limits: {memory: 1GiB}
