- name: Provide the programs that filter the sandbox's network
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_sandbox_network_needs[: 2 if hermes_sandbox_network_slirp else 1] }}"
    hermes_packages_unwanted_units: [nftables.service]
    hermes_packages_otherwise: >-
      They filter the sandbox's network. To do without them, set `network: none`, or accept that commands reach
      this host and private networks with `private_networks: unfiltered`.
