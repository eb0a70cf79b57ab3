- name: Stop the proxy
  ansible.builtin.command:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
    argv: [systemctl, disable, --now, "{{ __hermes_firewall_proxy_unit }}"]
    removes: "/etc/systemd/system/{{ __hermes_firewall_proxy_unit }}"

- name: Remove the proxy's files
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ __hermes_firewall_proxy_files | map(attribute='dest') + [__hermes_firewall_denials] }}"

- name: Remove the proxy's account
  ansible.builtin.user:
    name: "{{ __hermes_firewall_proxy_user }}"
    state: absent
  when: ansible_facts.getent_passwd[hermes_firewall_account] is not none
