- name: Look for Hermes
  ansible.builtin.command:
    argv: "{{ __hermes_pypi_installed }}"
  register: __hermes_pypi_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Compare Hermes with what was installed
  ansible.builtin.include_role:
    name: hermes_contents
    rolespec_validate: false
  vars:
    hermes_contents_prefix: "{{ hermes_pypi_prefix }}"
    hermes_contents_shared: "{{ hermes_pypi_shared }}"

- name: Install Hermes
  ansible.builtin.include_tasks: install.yml
  when: >-
    not hermes_contents_state.intact or
    __hermes_pypi_found.stdout_lines != [hermes_pypi_version, 'hermes_agent-' ~ hermes_pypi_version ~ '.dist-info']

- name: Note the installation
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: Hermes, argv: "{{ __hermes_pypi_installed }}"}
