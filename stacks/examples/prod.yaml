# yaml-language-server: $schema=schema.json
# The prod environment. Its preset has the rules; this file has what is particular to one server.
config:
  hermes:schema: 2
  hermes:extends: [prod]
  hermes:host: admin@prod.example.com
  # Make that one with `hermes-stacks new staging --from staging`. docs/updates.md explains promotion.
  hermes:promote_from: staging
