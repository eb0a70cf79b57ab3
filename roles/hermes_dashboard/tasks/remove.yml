- name: Close the dashboard's socket, and so stop it
  ansible.builtin.command:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    argv: [systemctl, disable, --now, "{{ hermes_dashboard_name }}.socket"]
    removes: /etc/systemd/system/{{ hermes_dashboard_name }}.socket

- name: Remove the dashboard's units
  ansible.builtin.file:
    path: /etc/systemd/system/{{ hermes_dashboard_name }}.{{ item }}
    state: absent
  loop: [service, socket]

- name: Forget the units
  ansible.builtin.systemd_service:
    daemon_reload: true
