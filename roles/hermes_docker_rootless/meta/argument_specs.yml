argument_specs:
  main:
    short_description: A Docker daemon of the account's own. It needs hermes_session first.
    options:
      hermes_docker_rootless_account:
        description: An existing account.
        required: true
      hermes_docker_rootless_engine:
        description: A folder for images and containers. It is deleted on removal.
        required: true
      hermes_docker_rootless_config:
        description: Keys for the daemon's configuration.
        type: dict
        default: {}
      hermes_docker_rootless_variables:
        description: The daemon's environment, for a proxy.
        type: dict
        default: {}
      hermes_docker_rootless_userns:
        description: See C(hermes_userns_permit).
        choices: [program, host]
        default: program
