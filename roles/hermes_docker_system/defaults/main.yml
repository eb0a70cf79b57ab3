hermes_docker_system_config: {}
