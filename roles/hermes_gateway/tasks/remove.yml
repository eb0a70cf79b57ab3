- name: Stop the gateway
  ansible.builtin.command:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    argv: [systemctl, disable, --now, "{{ __hermes_gateway_unit }}"]
    removes: "{{ __hermes_gateway_file }}"

- name: Forget that it failed, if it did
  ansible.builtin.command:  # noqa: command-instead-of-module (the module cannot)
    argv: [systemctl, reset-failed, "{{ __hermes_gateway_unit }}"]
  changed_when: false
  failed_when: false

- name: Remove the gateway's unit
  ansible.builtin.file:
    path: "{{ __hermes_gateway_file }}"
    state: absent

- name: Forget the unit
  ansible.builtin.systemd_service:
    daemon_reload: true
