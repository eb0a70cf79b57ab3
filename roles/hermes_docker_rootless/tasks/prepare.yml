- name: Provide Docker
  ansible.builtin.include_role:
    name: hermes_docker
    rolespec_validate: false
  vars:
    hermes_docker_start: false

- name: Provide the rootless tools
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_docker_rootless_needs }}"
