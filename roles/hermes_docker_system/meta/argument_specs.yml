argument_specs:
  main:
    short_description: The system's Docker daemon, keeping the administrator's configuration
    options:
      hermes_docker_system_config:
        description: Keys for daemon.json. They stay on removal, as the daemon does.
        type: dict
        default: {}
