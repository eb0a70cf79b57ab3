argument_specs:
  main:
    short_description: A stack's broker, which is mitmproxy under a user of its own, and its certificate
    description:
      - The unit starts once the policy folder has the broker's files. The ledger stays on removal.
    options:
      hermes_broker_account:
        description: The stack's account.
        required: true
      hermes_broker_policy:
        description: The stack's policy folder.
        required: true
      hermes_broker_prefix:
        description: The virtual environment. It stays on removal, since other stacks may use it.
        required: true
      hermes_broker_unit:
        description: The unit's name.
        required: true
      hermes_broker_firewall_unit:
        description: The unit whose rules keep other accounts from the broker.
        required: true
      hermes_broker_proxy_unit:
        description: The unit of the Squid before it.
        required: true
      hermes_broker_run_folder:
        description: Where the broker is given its files.
        required: true
      hermes_broker_state_folder:
        description: The ledger's folder, under /var/lib.
        required: true
      hermes_broker_routes:
        description: The endpoints. The certificate has each C(host) that has C(tls).
        type: list
        elements: dict
        required: true
