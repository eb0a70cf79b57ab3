- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Permit user namespaces
  ansible.builtin.include_role:
    name: hermes_userns
    rolespec_validate: false
  vars:
    hermes_userns_account: "{{ hermes_docker_rootless_account }}"
    hermes_userns_permit: "{{ hermes_docker_rootless_userns }}"
    hermes_userns_program: rootlesskit
    hermes_userns_probe: [rootlesskit, "true"]

- name: Run the daemon
  ansible.builtin.import_tasks: daemon.yml

- name: Note the daemon
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_docker_rootless_config_file }}", reload: "{{ __hermes_docker_rootless_reload }}"}
        - {path: "{{ __hermes_docker_rootless_unit_file }}", reload: "{{ __hermes_docker_rootless_reload }}"}
        - path: "{{ __hermes_docker_rootless_link }}"
        - path: "{{ __hermes_docker_rootless_programs }}/busctl"
        - path: "{{ __hermes_docker_rootless_programs }}/start-dockerd"
        - name: "unit {{ __hermes_docker_rootless_unit }}"
          argv: "{{ __hermes_docker_rootless_systemctl + ['is-active', __hermes_docker_rootless_unit] }}"
