argument_specs:
  main:
    short_description: Let one program create user namespaces, and prove that the account can
    options:
      hermes_userns_account:
        description: Who runs the probe. Empty for the login.
        default: ""
      hermes_userns_program:
        description: The program that creates the namespace, by name or path.
        required: true
      hermes_userns_probe:
        description: A command that succeeds only if it can.
        type: list
        elements: str
        required: true
      hermes_userns_permit:
        description: C(program) never changes a switch of the kernel; C(host) may.
        choices: [program, host]
        default: program
