# The repository stays.
- name: Stop the backups
  ansible.builtin.shell:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    cmd: |
      unit={{ __hermes_backup_unit | quote }}
      systemctl disable --now "$unit.timer" && systemctl stop "$unit.service" || exit
      systemctl reset-failed "$unit.service" || true
    removes: "{{ __hermes_backup_file }}.timer"

- name: Remove the backups' units
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ __hermes_backup_file }}.timer"
    - "{{ __hermes_backup_file }}.service"
    - "/var/lib/systemd/timers/stamp-{{ __hermes_backup_unit }}.timer"

- name: Forget the backups' units
  ansible.builtin.systemd_service:
    daemon_reload: true

- name: Delete restic's cache
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ hermes_backup_state }}"
