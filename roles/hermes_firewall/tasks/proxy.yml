- name: Write the proxy's allowlist and unit
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
    validate: "{{ 'squid -k parse -f %s' if item.src == 'squid.conf.j2' else omit }}"
  loop: "{{ __hermes_firewall_proxy_files }}"

- name: Start the account's proxy
  ansible.builtin.include_tasks: start.yml
  vars:
    __hermes_firewall_starting: "{{ __hermes_firewall_proxy_unit }}"
    __hermes_firewall_owned:
      - path: "{{ __hermes_firewall_proxy_files[0].dest }}"
      - path: "{{ __hermes_firewall_proxy_files[1].dest }}"
      - name: "address {{ hermes_firewall_proxy.address }}"
        argv: [sh, -c, 'ip -o address show dev lo | grep -qF " $0/"', "{{ hermes_firewall_proxy.address }}"]
