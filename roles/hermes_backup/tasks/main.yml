- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Create the backups' own folder
  ansible.builtin.file:
    path: "{{ hermes_backup_state }}"
    state: directory
    owner: root
    group: root
    mode: "0700"

- name: Write the backups' units
  ansible.builtin.template:
    src: "backup.{{ item }}.j2"
    dest: "{{ __hermes_backup_file }}.{{ item }}"
    mode: "0644"
  loop: [service, timer]

- name: Start the timer
  ansible.builtin.systemd_service:
    name: "{{ __hermes_backup_unit }}.timer"
    enabled: true
    state: started
    daemon_reload: true  # which also gives a running timer its new times

- name: Note the backups
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ hermes_backup_state }}"
        - {path: "{{ __hermes_backup_file }}.service", reload: []}
        - {path: "{{ __hermes_backup_file }}.timer", reload: []}
        - name: "unit {{ __hermes_backup_unit }}.timer"
          argv: [systemctl, show, --property=ActiveState, --property=UnitFileState, --property=DropInPaths, "{{ __hermes_backup_unit }}.timer"]
