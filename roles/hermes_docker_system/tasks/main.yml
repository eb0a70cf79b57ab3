- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Set up the system daemon
  become: true
  become_user: root
  block:
    - name: Configure the daemon
      ansible.builtin.include_tasks: configure.yml
      when: hermes_docker_system_config | length > 0

    - name: Start the daemon
      ansible.builtin.systemd_service:
        name: docker.service
        state: started
        enabled: true

- name: Note the daemon
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - name: unit docker.service
          argv: [systemctl, show, --property=ActiveState, --property=UnitFileState, docker.service]
