argument_specs:
  main:
    short_description: Apptainer 1.1 or later, usable by the account
    options:
      hermes_apptainer_probe:
        description: A command that succeeds only if Apptainer can start a container.
        type: list
        elements: str
        required: true
      hermes_apptainer_account:
        description: Who runs it. Empty for the login.
        default: ""
      hermes_apptainer_program:
        description: Its name or its path. One that is given by path is never installed.
        default: apptainer
      hermes_apptainer_userns:
        description: See C(hermes_userns_permit).
        choices: [program, host]
        default: program
      hermes_apptainer_limits:
        description: The limits that it must be able to enforce.
        type: list
        elements: str
        choices: [cpus, memory, processes]
        default: []
      hermes_apptainer_package_url:
        description: A .deb to install, in place of the distribution's route.
        default: ""
      hermes_apptainer_package_file:
        description: The same, on the controller.
        type: path
        default: ""
      hermes_apptainer_package_sha256:
        description: The checksum of that package.
        default: ""
