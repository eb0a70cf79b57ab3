- name: Create the daemon's folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    follow: false
    owner: "{{ item.owner }}"
    mode: "{{ item.mode }}"
  loop:
    - {path: "{{ hermes_docker_rootless_engine }}", owner: "{{ hermes_docker_rootless_account }}", mode: "0710"}
    - {path: "{{ __hermes_docker_rootless_link | dirname }}", owner: root, mode: "0755"}
    - {path: "{{ __hermes_docker_rootless_programs }}", owner: root, mode: "0755"}

- name: Write the daemon's helpers
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ __hermes_docker_rootless_programs }}/{{ item }}"
    mode: "0755"
  loop: [busctl, start-dockerd]

- name: Write the daemon's configuration
  ansible.builtin.copy:
    content: "{{ __hermes_docker_rootless_defaults | combine(hermes_docker_rootless_config) | to_nice_json }}\n"
    dest: "{{ __hermes_docker_rootless_config_file }}"
    group: "{{ hermes_docker_rootless_account }}"
    mode: "0640"
    validate: sh -c '! dockerd --help | grep -q -e --validate || dockerd --validate --config-file "$0"' %s  # from Docker 23
  register: __hermes_docker_rootless_configured

- name: Write the daemon's unit
  ansible.builtin.template:
    src: docker.service.j2
    dest: "{{ __hermes_docker_rootless_unit_file }}"
    mode: "0644"
  register: __hermes_docker_rootless_written

- name: Start the daemon with the session
  ansible.builtin.file:
    src: "{{ __hermes_docker_rootless_unit_file }}"
    dest: "{{ __hermes_docker_rootless_link }}"
    state: link

- name: Start the daemon
  ansible.builtin.include_role:
    name: hermes_service
    rolespec_validate: false
  vars:
    hermes_service_unit: "{{ __hermes_docker_rootless_unit }}"
    hermes_service_account: "{{ hermes_docker_rootless_account }}"
    hermes_service_files: ["{{ __hermes_docker_rootless_config_file }}", "{{ __hermes_docker_rootless_unit_file }}"]
    hermes_service_changed: "{{ __hermes_docker_rootless_configured is changed or __hermes_docker_rootless_written is changed }}"
    hermes_service_advice: The account's Docker did not start. Check docker.daemon_config, and run `up` again.
