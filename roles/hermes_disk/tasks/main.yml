- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_disk_account }}"

- name: Provide the disk's script
  ansible.builtin.import_tasks: script.yml

# Before any file moves, so that a reboot halfway shows them all again.
- name: Write the disk's unit
  ansible.builtin.template:
    src: disk.service.j2
    dest: "{{ __hermes_disk_unit_file }}"
    mode: "0644"

- name: Mount the disk at boot
  ansible.builtin.systemd_service:
    name: "{{ __hermes_disk_unit }}"
    enabled: true
    daemon_reload: true

- name: Put the account's folders on the disk
  ansible.builtin.command:
    argv: "{{ __hermes_disk_command + ['rehearse' if ansible_check_mode else 'apply', hermes_disk_size | int | string, hermes_disk_folders | to_json] }}"
  register: __hermes_disk_applied
  changed_when: __hermes_disk_applied.stdout != ''
  check_mode: false

- name: Note the disk
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_disk_script }}"
        - path: "{{ __hermes_disk_unit_file }}"
        - {name: "unit {{ __hermes_disk_unit }}", argv: [systemctl, is-enabled, "{{ __hermes_disk_unit }}"]}
        - {name: the capped disk, argv: "{{ __hermes_disk_command + ['describe'] }}"}
