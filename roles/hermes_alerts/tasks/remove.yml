- name: Stop the alerts
  ansible.builtin.shell:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    cmd: |
      unit={{ hermes_alerts_unit | quote }}
      systemctl disable --now "$unit" || exit
      systemctl reset-failed "$unit" 2>/dev/null || true
    removes: "{{ __hermes_alerts_unit_file }}"

- name: Remove the alerts' files
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ hermes_alerts_records + [__hermes_alerts_unit_file] }}"

- name: Forget the alerts' unit
  ansible.builtin.systemd_service:
    daemon_reload: true
