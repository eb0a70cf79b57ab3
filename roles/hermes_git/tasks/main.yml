- name: Provide git and ssh
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ hermes_git_tests | map('extract', __hermes_git_needs) }}"
