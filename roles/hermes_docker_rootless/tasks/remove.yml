- name: Stop the daemon
  ansible.builtin.command:
    argv: "{{ __hermes_docker_rootless_systemctl + ['stop', __hermes_docker_rootless_unit] }}"
    removes: "{{ __hermes_docker_rootless_unit_file }}"
  failed_when: false  # without a session there is nothing to stop

- name: Remove the daemon
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ __hermes_docker_rootless_link }}"
    - "{{ __hermes_docker_rootless_unit_file }}"
    - "{{ __hermes_docker_rootless_config_file }}"

- name: Remove the daemon's programs
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ __hermes_docker_rootless_programs }}"

- name: Delete the images
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ hermes_docker_rootless_engine }}"
