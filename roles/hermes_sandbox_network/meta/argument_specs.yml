argument_specs:
  main:
    short_description: The programs that filter a sandbox's own network
    options:
      hermes_sandbox_network_slirp:
        description: Whether slirp4netns must connect it too. A container engine does that by itself.
        type: bool
        default: true
