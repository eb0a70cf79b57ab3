argument_specs:
  main:
    short_description: One key's restricted login to one account. It needs hermes_account first.
    options:
      hermes_ssh_target_account:
        description: The account.
        required: true
      hermes_ssh_target_home:
        description: Its home, which root owns.
        required: true
      hermes_ssh_target_policy:
        description: A root-owned folder for authorized_keys.
        required: true
      hermes_ssh_target_public_key:
        description: Hermes's key.
        required: true
      hermes_ssh_target_accept:
        description: The variables that a login may bring, beside the locale.
        type: list
        elements: str
        default: []
      hermes_ssh_target_variables:
        description: Variables that every login gets, for a proxy.
        type: dict
        default: {}
      hermes_ssh_target_tunnel:
        description: The one C(ADDRESS:PORT) on which a login may listen, for the way to the broker.
        default: ""
      hermes_ssh_target_authority:
        description: The broker's certificate authority, which C(authorities.crt) in the policy folder adds to the host's.
        default: ""
      hermes_ssh_target_ssh_agent:
        description: Whether a login may listen on a socket file, for the way to git's ssh-agent.
        type: bool
        default: false
