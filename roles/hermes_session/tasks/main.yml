- name: Provide user sessions
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_session_needs }}"

- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_session_account }}"

- name: Give the account its subordinate ids
  ansible.builtin.command:
    argv:
      - "{{ ansible_python_interpreter | default('python3') }}"
      - -I
      - "-"
      - "{{ hermes_session_account }}"
      - "{{ hermes_session_ranges | to_json }}"
      - "{{ 'rehearse' if ansible_check_mode else 'apply' }}"
    stdin: "{{ lookup('ansible.builtin.file', 'subordinate_ids.py') }}"
  register: __hermes_session_ranges
  changed_when: __hermes_session_ranges.rc == 0 and __hermes_session_ids.lost | length > 0
  check_mode: false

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

- name: Read the delegation
  ansible.builtin.systemd_service:
    daemon_reload: true

# Before the start: logind stops the manager of an account that neither lingers nor is logged in.
- name: Keep the session across logouts and reboots
  ansible.builtin.command:
    argv: [loginctl, enable-linger, "{{ hermes_session_account }}"]
    creates: "/var/lib/systemd/linger/{{ hermes_session_account }}"

- name: Start the account's session
  ansible.builtin.include_role:
    name: hermes_service
    rolespec_validate: false
  vars:
    hermes_service_unit: "{{ __hermes_session_unit }}"
    hermes_service_files: ["{{ __hermes_session_drop_in }}"]
    # A running engine would keep the ids that it had, which the firewall is about to forget.
    hermes_service_changed: "{{ __hermes_session_ids.new }}"
    hermes_service_advice: >-
      The session of {{ hermes_session_account }} did not start. A busy host or a low account.limits can cause that.
      Run `up` again; if it fails again, `journalctl -u {{ __hermes_session_unit }}` on the host says why.

- name: Note the session
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_session_drop_in }}"
        - path: "/var/lib/systemd/linger/{{ hermes_session_account }}"
        - {name: "unit {{ __hermes_session_unit }}", argv: [systemctl, is-active, "{{ __hermes_session_unit }}"]}
        - {name: "{{ hermes_session_account }} in /etc/subuid", argv: "{{ __hermes_session_lines + ['/etc/subuid'] }}"}
        - {name: "{{ hermes_session_account }} in /etc/subgid", argv: "{{ __hermes_session_lines + ['/etc/subgid'] }}"}
        - held: {ranges: "{{ __hermes_session_ids.ranges }}"}
