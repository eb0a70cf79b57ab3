- name: Write the proxy's allowlist and unit
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
    validate: "{{ 'squid -k parse -f %s' if item.src == 'squid.conf.j2' else omit }}"
  loop: "{{ __hermes_firewall_proxy_files }}"
  register: __hermes_firewall_proxy_written

- name: Start the account's proxy at boot
  ansible.builtin.systemd_service:
    name: "{{ __hermes_firewall_proxy_unit }}"
    enabled: true

# Not restarted without need, since that cuts the agent's connections.
- name: Start the account's proxy
  ansible.builtin.include_role:
    name: hermes_service
    rolespec_validate: false
  vars:
    hermes_service_unit: "{{ __hermes_firewall_proxy_unit }}"
    hermes_service_files: "{{ __hermes_firewall_proxy_files | map(attribute='dest') }}"
    hermes_service_changed: "{{ __hermes_firewall_proxy_written is changed }}"
    hermes_service_advice: The account's proxy did not start, so nothing gets out. Run `up` again once that is put right.

- name: Note the proxy
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_firewall_proxy_files[0].dest }}", reload: "{{ __hermes_firewall_proxy_reload }}"}
        - {path: "{{ __hermes_firewall_proxy_files[1].dest }}", reload: "{{ __hermes_firewall_proxy_reload }}"}
        - {path: "{{ __hermes_firewall_proxy_files[2].dest }}", reload: "{{ __hermes_firewall_proxy_reload }}"}
        - name: "address {{ hermes_firewall_proxy.address }}"
          argv: [sh, -c, 'ip -o address show dev lo | grep -qF " $0/"', "{{ hermes_firewall_proxy.address }}"]
        - {name: "unit {{ __hermes_firewall_proxy_unit }}", argv: "{{ __hermes_firewall_unit_state + [__hermes_firewall_proxy_unit] }}"}
