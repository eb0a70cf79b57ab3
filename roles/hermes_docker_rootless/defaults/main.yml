hermes_docker_rootless_config: {}
hermes_docker_rootless_variables: {}
hermes_docker_rootless_userns: program
