- name: Provide user sessions
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_session_needs }}"

- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_session_account }}"

- name: Create the session's drop-in folder
  ansible.builtin.file:
    path: "{{ __hermes_session_drop_in | dirname }}"
    state: directory
    mode: "0755"

- name: Delegate cgroup controllers
  ansible.builtin.copy:
    content: |
      [Service]
      Delegate=cpu cpuset io memory pids
    dest: "{{ __hermes_session_drop_in }}"
    mode: "0644"
  register: __hermes_session_delegation

- name: Start the account's session
  ansible.builtin.systemd_service:
    name: "{{ __hermes_session_unit }}"
    state: "{{ 'restarted' if __hermes_session_delegation is changed else 'started' }}"
    daemon_reload: "{{ __hermes_session_delegation is changed }}"

- name: Keep the session across logouts and reboots
  ansible.builtin.command:
    argv: [loginctl, enable-linger, "{{ hermes_session_account }}"]
    creates: "/var/lib/systemd/linger/{{ hermes_session_account }}"

- name: Note the session
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_session_drop_in }}"
        - path: "/var/lib/systemd/linger/{{ hermes_session_account }}"
        - {name: "unit {{ __hermes_session_unit }}", argv: [systemctl, is-active, "{{ __hermes_session_unit }}"]}
