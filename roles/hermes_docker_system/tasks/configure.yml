- name: Read the daemon's configuration
  ansible.builtin.slurp:
    src: "{{ item }}"
  loop: ["{{ __hermes_docker_system_file }}", "{{ __hermes_docker_system_record }}", "{{ __hermes_docker_system_pending }}"]
  register: __hermes_docker_system_read
  failed_when: false

- name: Keep the administrator's keys
  ansible.builtin.fail:
    msg: "the administrator has set `{{ item.key }}` in daemon.json. Change it there, or remove it from docker.daemon_config."
  loop: "{{ hermes_docker_system_config | dict2items }}"
  when:
    - item.key in __hermes_docker_system_present
    - __hermes_docker_system_present[item.key] not in [item.value, __hermes_docker_system_ours[item.key] | default(none)]
    - item.key not in __hermes_docker_system_unfinished or __hermes_docker_system_present[item.key] != __hermes_docker_system_unfinished[item.key]

- name: Change the configuration
  ansible.builtin.include_tasks: change.yml
  when: __hermes_docker_system_wanted != __hermes_docker_system_present or __hermes_docker_system_unfinished | length > 0

- name: Note the daemon's keys
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - name: "daemon.json {{ item }}"
          argv:
            - python3
            - -c
            - import json, sys; print(json.load(open(sys.argv[1]))[sys.argv[2]])
            - "{{ __hermes_docker_system_file }}"
            - "{{ item }}"
  loop: "{{ hermes_docker_system_config | list }}"
