argument_specs:
  main:
    short_description: An nftables table for one account and its subordinate ids, and a proxy as its way out
    description:
      - On this host, the account reaches only the TCP ports that it listens on itself.
    options:
      hermes_firewall_account:
        description: An existing account.
        required: true
      hermes_firewall_policy:
        description: A root-owned folder for the rules.
        required: true
      hermes_firewall_proxy:
        description:
          - With C(address), C(port) and C(hosts), the account has no way out but a proxy there, for these hosts.
          - Without C(hosts), it and its proxy reach every other machine that is not in a refused network.
          - Empty, it has no proxy.
        type: dict
        default: {}
      hermes_firewall_broker:
        description:
          - The C(port) of the account's broker, and the C(routes) that lead there, each with a C(host) and a C(port).
          - With an C(address), the broker is reached there, and not at the proxy's own.
          - The proxy sends on those with a name. The rules lead one with an address to the broker's port C(listener).
        type: dict
        default: {}
      hermes_firewall_direct:
        description: More that it may reach, each with an IP C(address) and a TCP C(port). No address means this host.
        type: list
        elements: dict
        default: []
      hermes_firewall_own_ports:
        description: Its ports on 127.0.0.1, which only it, system accounts and administrators may reach.
        type: list
        elements: int
        default: []
      hermes_firewall_refused:
        description: Networks that it may not reach, directly or through its proxy. No two may overlap.
        type: list
        elements: str
        default: []
      hermes_firewall_named:
        description: Each has a C(host) name and a TCP C(port), which it may reach even at a refused address.
        type: list
        elements: dict
        default: []
      hermes_firewall_hostname:
        description: The name or address of an SSH target, which it may reach too.
        default: ""
      hermes_firewall_port:
        description: That target's port.
        type: int
        default: 22
      hermes_firewall_loopback_ports:
        description: TCP ports that answer only on 127.0.0.1 and ::1, wherever their programs listen.
        type: list
        elements: int
        default: []
