- name: Stop the daemon
  ansible.builtin.command:
    argv: "{{ __hermes_docker_rootless_systemctl + ['stop', __hermes_docker_rootless_unit] }}"
    removes: "{{ __hermes_docker_rootless_unit_file }}"
  failed_when: false  # without a session there is nothing to stop

- name: Remove the daemon and its images
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ __hermes_docker_rootless_link }}"
    - "{{ __hermes_docker_rootless_unit_file }}"
    - "{{ __hermes_docker_rootless_config_file }}"
    - "{{ hermes_docker_rootless_engine }}"
