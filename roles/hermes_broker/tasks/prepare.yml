- name: Look for mitmproxy
  ansible.builtin.command:
    argv: "{{ __hermes_broker_installed }}"
  register: __hermes_broker_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Compare mitmproxy with what was installed
  ansible.builtin.include_role:
    name: hermes_contents
    rolespec_validate: false
  vars:
    hermes_contents_prefix: "{{ hermes_broker_prefix }}"
    hermes_contents_shared: true
    hermes_contents_title: the broker

# Now, since Ansible looks for the file elsewhere when it names a task of another role.
- name: Read the version from the lock
  ansible.builtin.set_fact:
    __hermes_broker_version: "{{ __hermes_broker_lock | regex_findall('(?m)^mitmproxy==(\\S+)') | first }}"

- name: Install the locked packages
  ansible.builtin.include_role:
    name: hermes_venv
  vars:
    hermes_venv_title: mitmproxy
    hermes_venv_prefix: "{{ hermes_broker_prefix }}"
    hermes_venv_lock: "{{ __hermes_broker_lock }}"
    hermes_venv_oldest: 12
    hermes_venv_version: "{{ __hermes_broker_version }}"
    hermes_venv_shared: true
  when: not hermes_contents_state.intact or __hermes_broker_found.rc != 0
