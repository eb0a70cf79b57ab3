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
    - "{{ __hermes_docker_rootless_programs }}"

- name: Delete the images
  ansible.builtin.command:  # with a disk cap, the folder is a mount point
    argv: [sh, -c, 'find "$0" -xdev -mindepth 1 -delete && { mountpoint -q "$0" || rmdir "$0"; }', "{{ hermes_docker_rootless_engine }}"]
    removes: "{{ hermes_docker_rootless_engine }}"
