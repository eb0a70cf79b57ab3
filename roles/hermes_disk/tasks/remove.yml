- name: Provide the disk's script
  ansible.builtin.import_tasks: script.yml

- name: Move the account's files off the disk
  ansible.builtin.command:
    argv: "{{ __hermes_disk_command + ['remove'] }}"
    removes: "{{ hermes_disk_data }}/disk.img"

# Disabled first: while the account's session requires it, stopping it would stop that too.
- name: Stop mounting the disk
  ansible.builtin.command:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    argv: [systemctl, disable, --now, "{{ __hermes_disk_unit }}"]
    removes: "{{ __hermes_disk_unit_file }}"

- name: Remove the disk's unit and script
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ __hermes_disk_unit_file }}"
    - "{{ __hermes_disk_script }}"

- name: Forget the disk's unit
  ansible.builtin.systemd_service:
    daemon_reload: true
