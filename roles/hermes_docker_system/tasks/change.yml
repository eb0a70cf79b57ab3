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
    - {path: "{{ __hermes_docker_system_pending }}", content: "{{ __hermes_docker_system_unfinished | combine(hermes_docker_system_config) }}"}
    - {path: "{{ __hermes_docker_system_file }}", content: "{{ __hermes_docker_system_wanted }}"}

- name: Restart the daemon, or take the configuration back
  vars:
    hermes_service_unit: docker.service
    hermes_service_changed: true
    hermes_service_advice: Docker did not start. Check docker.daemon_config and daemon.json, and run `up` again.
  block:
    - name: Restart the daemon
      ansible.builtin.include_role:
        name: hermes_service
        rolespec_validate: false

    - name: Record the keys as ours
      ansible.builtin.copy:
        content: "{{ __hermes_docker_system_ours | combine(__hermes_docker_system_unfinished, hermes_docker_system_config) | to_nice_json }}\n"
        dest: "{{ __hermes_docker_system_record }}"
        mode: "0644"

    - name: Finish the change
      ansible.builtin.file:
        path: "{{ __hermes_docker_system_pending }}"
        state: absent
  rescue:
    # Others use this daemon too, and removing the keys from the stack would not take them out.
    - name: Take the configuration back
      ansible.builtin.copy:
        content: "{{ item.content | to_nice_json }}\n"
        dest: "{{ item.path }}"
        mode: "0644"
      loop:
        - {path: "{{ __hermes_docker_system_file }}", content: "{{ __hermes_docker_system_present }}"}
        - {path: "{{ __hermes_docker_system_pending }}", content: "{{ __hermes_docker_system_unfinished }}"}

    - name: Start the daemon as it was
      ansible.builtin.include_role:
        name: hermes_service
        rolespec_validate: false

    - name: Say why
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.stderr | default(ansible_failed_result.msg) }} Docker runs as it did before."
