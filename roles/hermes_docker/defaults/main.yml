hermes_docker_start: true
