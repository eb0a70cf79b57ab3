- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_limits_account }}"
    fail_key: false

- name: Remove the slice's limits
  ansible.builtin.file:
    path: "{{ __hermes_limits_drop_in }}"
    state: absent
  when: ansible_facts.getent_passwd[hermes_limits_account] is not none

- name: Lift the limits
  ansible.builtin.systemd_service:
    daemon_reload: true
