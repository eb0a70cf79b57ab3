argument_specs:
  main:
    short_description: Hermes's key, made where it is used, and the target's pinned host keys
    description: The public key is reported as C(hermes_shared.public_key).
    options:
      hermes_ssh_client_folder:
        description: Where the key, known_hosts and ssh's configuration go. It is deleted on removal.
        required: true
      hermes_ssh_client_account:
        description: The account that may read them. Empty for the login.
        default: ""
      hermes_ssh_client_key:
        description: A label. The key is replaced when it changes.
        default: "1"
      hermes_ssh_client_alias:
        description: The name that Hermes is given for the target.
        required: true
      hermes_ssh_client_hostname:
        description: The target's real name or address.
        required: true
      hermes_ssh_client_port:
        description: Its port.
        type: int
        default: 22
      hermes_ssh_client_user:
        description: The account there.
        required: true
      hermes_ssh_client_host_keys:
        description: Its public keys.
        type: list
        elements: str
        required: true
