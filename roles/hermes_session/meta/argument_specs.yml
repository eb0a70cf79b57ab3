argument_specs:
  main:
    short_description: A lingering user manager with delegated cgroups, as rootless engines and limits need
    options:
      hermes_session_account:
        description: An existing account.
        required: true
      hermes_session_ranges:
        description:
          - What an earlier run reported as C(held), which is lists of C(FIRST:COUNT) under C(subuid) and C(subgid).
          - An account that has lost its lines gets these back. Without them it gets a free range.
        type: dict
        default: {}
