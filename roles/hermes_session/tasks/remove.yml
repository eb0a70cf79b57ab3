- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_session_account }}"
    fail_key: false

- name: End the account's session
  when: ansible_facts.getent_passwd[hermes_session_account] is not none
  block:
    - name: Stop lingering
      ansible.builtin.command:
        argv: [loginctl, disable-linger, "{{ hermes_session_account }}"]
        removes: "/var/lib/systemd/linger/{{ hermes_session_account }}"

    - name: Remove the delegation
      ansible.builtin.file:
        path: "{{ __hermes_session_drop_in }}"
        state: absent

    - name: Stop the session
      ansible.builtin.systemd_service:
        name: "{{ __hermes_session_unit }}"
        state: stopped
        daemon_reload: true
