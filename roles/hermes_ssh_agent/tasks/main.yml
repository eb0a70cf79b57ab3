- name: Write the ssh-agent's unit
  ansible.builtin.template:
    src: ssh_agent.service.j2
    dest: /etc/systemd/system/{{ hermes_ssh_agent_unit }}
    mode: "0644"

- name: Start the ssh-agent at boot
  ansible.builtin.systemd_service:
    name: "{{ hermes_ssh_agent_unit }}"
    enabled: true
    daemon_reload: true

- name: Note the ssh-agent
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "/etc/systemd/system/{{ hermes_ssh_agent_unit }}", reload: []}
        - {name: "unit {{ hermes_ssh_agent_unit }}", argv: [systemctl, is-enabled, "{{ hermes_ssh_agent_unit }}"]}
