- name: Look for Apprise
  ansible.builtin.command:
    argv: "{{ __hermes_alerts_installed }}"
  register: __hermes_alerts_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Compare Apprise with what was installed
  ansible.builtin.include_role:
    name: hermes_contents
    rolespec_validate: false
  vars:
    hermes_contents_prefix: "{{ hermes_alerts_prefix }}"
    hermes_contents_shared: true
    hermes_contents_title: Apprise

# Now, since Ansible looks for the file elsewhere when it names a task of another role.
- name: Read the version from the lock
  ansible.builtin.set_fact:
    __hermes_alerts_version: "{{ __hermes_alerts_lock | regex_findall('(?m)^apprise==(\\S+)') | first }}"

- name: Install the locked packages
  ansible.builtin.include_role:
    name: hermes_venv
  vars:
    hermes_venv_title: Apprise
    hermes_venv_prefix: "{{ hermes_alerts_prefix }}"
    hermes_venv_lock: "{{ __hermes_alerts_lock }}"
    hermes_venv_oldest: 11
    hermes_venv_version: "{{ __hermes_alerts_version }}"
    hermes_venv_shared: true
  when: not hermes_contents_state.intact or __hermes_alerts_found.rc != 0
