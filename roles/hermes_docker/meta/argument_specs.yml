argument_specs:
  main:
    short_description: Docker's programs, from the distribution unless they are already there
    options:
      hermes_docker_start:
        description: Whether a newly installed system daemon starts.
        type: bool
        default: true
