__hermes_firewall_needs:
  - {name: nftables, test: command -v nft, Debian: [nftables], RedHat: [nftables]}
__hermes_firewall_proxy_needs:
  - {name: squid, test: command -v squid, Debian: [squid], RedHat: [squid]}
__hermes_firewall_table: "hermes-stacks.{{ hermes_firewall_account }}"
__hermes_firewall_unit: "hermes-stacks.firewall.{{ hermes_firewall_account }}.service"
__hermes_firewall_proxy_unit: "hermes-stacks.proxy.{{ hermes_firewall_account }}.service"
__hermes_firewall_proxy_user: "hermes-stacks.proxy.{{ __hermes_firewall_uid }}"
__hermes_firewall_is_closed: "{{ 'hosts' in hermes_firewall_proxy }}"
__hermes_firewall_held: "{{ hermes_firewall_policy }}/firewall.nft"
__hermes_firewall_spare: "{{ hermes_firewall_policy }}/firewall-spare.nft"
__hermes_firewall_proxy_config: "{{ hermes_firewall_policy }}/proxy.conf"
__hermes_firewall_ids: "{{ __hermes_firewall_numbers.stdout | from_json }}"
__hermes_firewall_uid: "{{ ansible_facts.getent_passwd[hermes_firewall_account][1] | int }}"
__hermes_firewall_drop_in: "/etc/systemd/system/user@{{ __hermes_firewall_uid }}.service.d/hermes-stacks-firewall.conf"
# Each account's proxy has a loopback address of its own, to which its rules lead the common one.
# Its broker listens there too.
__hermes_firewall_proxy_address: >-
  127.{{ 64 + __hermes_firewall_uid // 65536 % 64 }}.{{ __hermes_firewall_uid // 256 % 256 }}.{{ __hermes_firewall_uid % 256 }}
__hermes_firewall_files:
  - {src: rules.nft.j2, dest: "{{ __hermes_firewall_held }}", held: true}
  - {src: rules.nft.j2, dest: "{{ __hermes_firewall_spare }}", held: false}
  - {src: firewall.service.j2, dest: "/etc/systemd/system/{{ __hermes_firewall_unit }}"}
  - {src: session.conf.j2, dest: "{{ __hermes_firewall_drop_in }}"}
__hermes_firewall_proxy_files:
  - {src: squid.conf.j2, dest: "{{ __hermes_firewall_proxy_config }}"}
  - {src: proxy.service.j2, dest: "/etc/systemd/system/{{ __hermes_firewall_proxy_unit }}"}
  - {src: denials.sh.j2, dest: "{{ hermes_firewall_policy }}/proxy-denials.sh"}
__hermes_firewall_denials: "/run/hermes-stacks.denied.{{ hermes_firewall_account }}"
__hermes_firewall_unit_state: [systemctl, show, "--property=ActiveState,UnitFileState"]
__hermes_firewall_reload:
  - [systemctl, restart, "{{ __hermes_firewall_unit }}"]
__hermes_firewall_proxy_reload:
  - [systemctl, enable, "{{ __hermes_firewall_proxy_unit }}"]
  - [systemctl, restart, "{{ __hermes_firewall_proxy_unit }}"]
__hermes_firewall_python: "{{ ansible_python_interpreter | default('python3') }}"
# A closed account's proxy looks its names up itself.
__hermes_firewall_names: >-
  {{ [] if __hermes_firewall_is_closed else hermes_firewall_named
     + ([{'host': hermes_firewall_hostname, 'port': hermes_firewall_port}] if hermes_firewall_hostname else []) }}
__hermes_firewall_lookup:
  - "{{ __hermes_firewall_python }}"
  - -IS
  - -c
  - "{{ lookup('ansible.builtin.file', 'addresses.py') }}"
  - "{{ __hermes_firewall_names | map(attribute='host') | zip(__hermes_firewall_names | map(attribute='port')) | map('join', ':') | join(' ') }}"
__hermes_firewall_resolved: "{{ __hermes_firewall_addresses.stdout | default('[]') | from_json }}"
