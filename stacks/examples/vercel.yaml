# yaml-language-server: $schema=schema.json
# A Vercel microVM, saved as a snapshot between sessions. It uses this machine's own `hermes`, since the
# release on PyPI has no such backend. Before `up`:
#   hermes-stacks secret set STACK VERCEL_TOKEN    (an access token, not an OIDC token)
#   hermes-stacks secret set STACK VERCEL_PROJECT_ID
#   hermes-stacks secret set STACK VERCEL_TEAM_ID
config:
  hermes:schema: 2
  hermes:backend: vercel_sandbox
  hermes:limits: {cpus: 2}  # one or an even number; each comes with 2GiB
  hermes:timeout: 30m  # also how long a sandbox lives; the Hobby plan allows 45m
  # Nothing else uses the project, so `purge` may delete all its sandboxes and snapshots since the first `up`.
  # hermes:vercel_sandbox: {exclusive: true}
  # hermes:model: {provider: openrouter, name: some/model}
