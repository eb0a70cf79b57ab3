argument_specs:
  main:
    short_description: Rootless Podman. A dedicated account needs hermes_session first.
    options:
      hermes_podman_account:
        description: Who runs it. Empty for the login, whose own storage is used and never removed.
        default: ""
      hermes_podman_engine:
        description: A folder for a dedicated account's images and containers. It is deleted on removal.
        default: ""
      hermes_podman_userns:
        description: See C(hermes_userns_permit).
        choices: [program, host]
        default: program
