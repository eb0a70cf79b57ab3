# Restarted on every run, so that what is loaded is what is written however an earlier run ended.
# The spare table covers the gap, and the gateway is stopped while roles run.
- name: Start {{ __hermes_firewall_starting }}
  ansible.builtin.systemd_service:
    name: "{{ __hermes_firewall_starting }}"
    enabled: true
    state: "{{ 'started' if ansible_check_mode else 'restarted' }}"
    daemon_reload: true

- name: Note {{ __hermes_firewall_starting }}
  ansible.builtin.set_stats:
    data:
      hermes_owned: "{{ __hermes_firewall_owned + [__hermes_firewall_entry] }}"
  vars:
    __hermes_firewall_entry:
      name: "unit {{ __hermes_firewall_starting }}"
      argv: [systemctl, show, "--property=ActiveState,UnitFileState", "{{ __hermes_firewall_starting }}"]
