argument_specs:
  main:
    short_description: A lingering user manager with delegated cgroups, as rootless engines and limits need
    options:
      hermes_session_account:
        description: An existing account.
        required: true
