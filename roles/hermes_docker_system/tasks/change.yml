- name: Ask what a restart would stop  # noqa: jinja[invalid]
  ansible.builtin.command:
    argv: [docker, info, --format, !unsafe "{{if not .LiveRestoreEnabled}}{{.ContainersRunning}}{{end}}"]
  register: __hermes_docker_system_running
  changed_when: false
  failed_when: false
  check_mode: false

- name: Spare the running containers
  ansible.builtin.fail:
    msg: >-
      docker.daemon_config needs a restart of Docker, which would stop {{ __hermes_docker_system_running.stdout }}
      containers. Stop them, or turn on live-restore, and run `up` again.
  when: __hermes_docker_system_running.stdout | int > 0

- name: Write the daemon's configuration
  ansible.builtin.copy:
    content: "{{ item.content | to_nice_json }}\n"
    dest: "{{ item.path }}"
    mode: "0644"
    validate: sh -c '! dockerd --help | grep -q -e --validate || dockerd --validate --config-file "$0"' %s  # from Docker 23
  loop:
    - {path: "{{ __hermes_docker_system_record }}", content: "{{ __hermes_docker_system_ours | combine(hermes_docker_system_config) }}"}
    - {path: "{{ __hermes_docker_system_file }}", content: "{{ __hermes_docker_system_wanted }}"}

- name: Restart the daemon
  ansible.builtin.systemd_service:
    name: docker.service
    state: restarted
