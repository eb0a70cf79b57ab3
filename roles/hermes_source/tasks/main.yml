- name: Look for Hermes
  ansible.builtin.command:
    argv: "{{ __hermes_source_installed }}"
  register: __hermes_source_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Compare Hermes with what was installed
  ansible.builtin.include_role:
    name: hermes_contents
    rolespec_validate: false
  vars:
    hermes_contents_prefix: "{{ hermes_source_prefix }}"
    hermes_contents_shared: "{{ hermes_source_shared }}"

- name: Install Hermes
  ansible.builtin.include_tasks: install.yml
  when: not hermes_contents_state.intact or __hermes_source_found.stdout != hermes_source_commit

- name: Note the installation
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: Hermes, argv: "{{ __hermes_source_installed }}"}
