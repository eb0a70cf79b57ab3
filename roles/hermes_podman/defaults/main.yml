hermes_podman_account: ""
hermes_podman_engine: ""
hermes_podman_userns: program
