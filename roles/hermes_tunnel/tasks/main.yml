- name: Write the tunnel's unit
  ansible.builtin.template:
    src: tunnel.service.j2
    dest: /etc/systemd/system/{{ hermes_tunnel_unit }}
    mode: "0644"

- name: Start the tunnel at boot
  ansible.builtin.systemd_service:
    name: "{{ hermes_tunnel_unit }}"
    enabled: true
    daemon_reload: true

- name: Note the tunnel
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "/etc/systemd/system/{{ hermes_tunnel_unit }}", reload: []}
        - {name: "unit {{ hermes_tunnel_unit }}", argv: [systemctl, is-enabled, "{{ hermes_tunnel_unit }}"]}
