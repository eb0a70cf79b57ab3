- name: Look for Hermes
  ansible.builtin.command:
    argv: "{{ __hermes_pypi_installed }}"
  register: __hermes_pypi_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install Hermes
  ansible.builtin.include_tasks: install.yml
  when: __hermes_pypi_found.stdout_lines != [hermes_pypi_version, 'hermes_agent-' ~ hermes_pypi_version ~ '.dist-info']

- name: Note the installation
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: Hermes, argv: "{{ __hermes_pypi_installed }}"}
