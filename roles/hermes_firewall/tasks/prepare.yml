- name: Provide the firewall's programs
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_firewall_needs + (__hermes_firewall_proxy_needs if hermes_firewall_proxy else []) }}"
    hermes_packages_unwanted_units: [squid.service, nftables.service]
