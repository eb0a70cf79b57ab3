- name: Create the group that sees every process
  ansible.builtin.group:
    name: hermes-stacks-proc
    system: true

- name: Write the unit and the bus policy that hide processes
  ansible.builtin.copy:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
  loop: "{{ __hermes_hidepid_files }}"

- name: Look at how /proc is mounted
  ansible.builtin.command:
    argv: "{{ __hermes_hidepid_state }}"
  register: __hermes_hidepid_mounted
  changed_when: false
  failed_when: false
  check_mode: false

- name: Hide processes, now and at boot
  ansible.builtin.systemd_service:
    name: "{{ __hermes_hidepid_unit }}"
    enabled: true
    state: "{{ 'started' if __hermes_hidepid_mounted.rc == 0 else 'restarted' }}"
    daemon_reload: true

# Always: an earlier run may have ended between the file and this.
- name: Apply the bus policy
  ansible.builtin.systemd_service:
    name: dbus.service
    state: reloaded
  changed_when: false

- name: Note the hiding
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_hidepid_files[0].dest }}"
        - path: "{{ __hermes_hidepid_files[1].dest }}"
        - {name: "unit {{ __hermes_hidepid_unit }}", argv: [systemctl, is-enabled, "{{ __hermes_hidepid_unit }}"]}
        - {name: hidepid on /proc, argv: "{{ __hermes_hidepid_state }}"}
