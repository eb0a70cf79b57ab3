- name: Stop the proxy
  ansible.builtin.command:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    argv: [systemctl, disable, --now, "{{ __hermes_firewall_proxy_unit }}"]
    removes: "/etc/systemd/system/{{ __hermes_firewall_proxy_unit }}"

- name: Remove the proxy's files
  ansible.builtin.file:
    path: "{{ item.dest }}"
    state: absent
  loop: "{{ __hermes_firewall_proxy_files }}"
