- name: Stop the ssh-agent
  ansible.builtin.shell:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    cmd: systemctl disable --now {{ hermes_ssh_agent_unit | quote }} && (systemctl reset-failed {{ hermes_ssh_agent_unit | quote }} || true)
    removes: /etc/systemd/system/{{ hermes_ssh_agent_unit }}

- name: Remove the ssh-agent's unit
  ansible.builtin.file:
    path: /etc/systemd/system/{{ hermes_ssh_agent_unit }}
    state: absent

- name: Forget the ssh-agent's unit
  ansible.builtin.systemd_service:
    daemon_reload: true
