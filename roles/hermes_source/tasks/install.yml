- name: Provide what the installer needs
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_source_needs }}"

- name: Run upstream's installer
  ansible.builtin.include_role:
    name: hermes_builder
  vars:
    hermes_builder_what: "Hermes {{ hermes_source_commit[:12] }}"
    hermes_builder_separate: "{{ hermes_source_shared }}"
    hermes_builder_upload: "{{ hermes_source_archive }}"
    hermes_builder_script: "{{ lookup('ansible.builtin.file', 'install-hermes.sh') }}"
    hermes_builder_variables:
      URL: "{{ hermes_source_url }}"
      COMMIT: "{{ hermes_source_commit }}"
      EXTRAS: "{{ hermes_source_extras | join(' ') }}"
      TARGET: "{{ hermes_contents_state.place }}"
      PYTHON_ON_HOST: "{{ ansible_python_interpreter | default('python3') }}"
      SEAL: "{{ lookup('ansible.builtin.file', 'seal.py') }}"

- name: Record the installation, and put it in use
  ansible.builtin.include_role:
    name: hermes_contents
    tasks_from: finish
  vars:
    hermes_contents_prefix: "{{ hermes_source_prefix }}"
    hermes_contents_shared: "{{ hermes_source_shared }}"
