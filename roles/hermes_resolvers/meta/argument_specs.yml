argument_specs:
  main:
    short_description: Close systemd-resolved and nscd to every account that has a proxy from hermes_firewall
    description:
      - Removal opens them to the accounts whose proxy is gone, and removes the role's files after the last.
    options:
      hermes_resolvers_account:
        description: The account whose state is reported for drift.
        required: true
