argument_specs:
  main:
    short_description: The programs that the agent's git needs on a host
    options:
      hermes_git_tests:
        description: For C(git), C(ssh) or both, a shell command that succeeds where it is new enough.
        type: dict
        required: true
