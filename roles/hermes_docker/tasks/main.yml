- name: Refuse Docker from snap
  ansible.builtin.import_tasks: no_snap.yml

- name: Provide Docker
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_docker_needs }}"
    hermes_packages_unwanted_units: "{{ [] if hermes_docker_start else ['docker.service', 'docker.socket', 'containerd.service'] }}"
