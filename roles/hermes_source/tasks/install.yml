- name: Provide what the installer needs
  ansible.builtin.include_role:
    name: hermes_packages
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
      BRANCH: "{{ hermes_source_branch }}"
      EXTRAS: "{{ hermes_source_extras | join(' ') }}"
      TARGET: "{{ hermes_source_prefix }}"
      PYTHON_ON_HOST: "{{ ansible_python_interpreter | default('python3') }}"
      SEAL: "{{ lookup('ansible.builtin.file', 'seal.py') }}"
