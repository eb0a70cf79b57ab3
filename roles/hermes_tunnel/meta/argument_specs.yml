argument_specs:
  main:
    short_description: A unit that keeps one port of an SSH target forwarded to this host
    options:
      hermes_tunnel_account:
        description: The account that logs in.
        required: true
      hermes_tunnel_unit:
        description: The unit's name.
        required: true
      hermes_tunnel_config:
        description: The account's ssh_config.
        required: true
      hermes_tunnel_alias:
        description: The target's name in that file.
        required: true
      hermes_tunnel_forward:
        description: The argument of ssh's C(-R).
        required: true
