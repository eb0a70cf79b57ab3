- name: Stop the tunnel
  ansible.builtin.shell:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    cmd: systemctl disable --now {{ hermes_tunnel_unit | quote }} && (systemctl reset-failed {{ hermes_tunnel_unit | quote }} || true)
    removes: /etc/systemd/system/{{ hermes_tunnel_unit }}

- name: Remove the tunnel's unit
  ansible.builtin.file:
    path: /etc/systemd/system/{{ hermes_tunnel_unit }}
    state: absent

- name: Forget the tunnel's unit
  ansible.builtin.systemd_service:
    daemon_reload: true
