- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_broker_account }}"
    fail_key: false

# The user's number may go to another, which must not inherit the ledger.
- name: Stop the broker, and give its ledger to root
  ansible.builtin.shell:
    cmd: |
      set -e
      systemctl disable --now {{ hermes_broker_unit | quote }}
      systemctl reset-failed {{ hermes_broker_unit | quote }} 2>/dev/null || true
      [ ! -d {{ hermes_broker_state_folder | quote }} ] || chown -hR root: {{ hermes_broker_state_folder | quote }}
    removes: "{{ __hermes_broker_unit_file }}"

- name: Remove the broker's files
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ hermes_broker_run_folder }}"
    - "{{ __hermes_broker_certificate }}"
    - "{{ __hermes_broker_authority }}"
    - "{{ __hermes_broker_unit_file }}"

- name: Remove the broker's account
  ansible.builtin.user:
    name: "{{ __hermes_broker_user }}"
    state: absent
  when: ansible_facts.getent_passwd[hermes_broker_account] is not none

- name: Forget the broker's unit
  ansible.builtin.systemd_service:
    daemon_reload: true
