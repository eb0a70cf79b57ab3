argument_specs:
  main:
    short_description: A unit that holds git's SSH keys outside the sandbox
    options:
      hermes_ssh_agent_account:
        description: The account that runs it.
        required: true
      hermes_ssh_agent_policy:
        description: The stack's policy folder, with the script and the keys.
        required: true
      hermes_ssh_agent_tmp:
        description: The account's folder for its sockets.
        required: true
      hermes_ssh_agent_unit:
        description: The unit's name.
        required: true
