# yaml-language-server: $schema=schema.json
# The staging environment. Its preset has the rules; this file has what is particular to one server.
# The `prod` example takes only the Hermes, image and agent that a stack named `staging` has proven.
config:
  hermes:schema: 2
  hermes:extends: [staging]
  hermes:host: admin@staging.example.com
