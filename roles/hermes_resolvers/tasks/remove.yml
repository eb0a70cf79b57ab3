- name: Look for the resolvers' guard
  ansible.builtin.stat:
    path: "{{ __hermes_resolvers_script }}"
  register: __hermes_resolvers_guard

- name: Open the host's resolvers to accounts that have no allowlist now
  ansible.builtin.command: "{{ __hermes_resolvers_command }}"
  changed_when: false
  when: __hermes_resolvers_guard.stat.exists

- name: Look for accounts that still have an allowlist
  ansible.builtin.find:
    paths: /etc/systemd/system
    patterns: hermes-stacks.proxy.*.service
    contains: Description=Egress proxy
  register: __hermes_resolvers_proxies

- name: Remove the resolvers' guard
  when: __hermes_resolvers_guard.stat.exists and __hermes_resolvers_proxies.matched == 0
  block:
    - name: Stop watching for accounts
      ansible.builtin.command:  # noqa: command-instead-of-module (the module fails on a unit that is gone)
        argv: [systemctl, disable, --now, "{{ __hermes_resolvers_watcher }}", "{{ __hermes_resolvers_unit }}"]
        removes: "/etc/systemd/system/{{ __hermes_resolvers_watcher }}"

    - name: Remove the guard's files
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ __hermes_resolvers_paths | reverse | list }}"

    - name: Forget the guard's units
      ansible.builtin.shell:
        cmd: rmdir {{ __hermes_resolvers_drop_ins | map(attribute='dest') | map('dirname') | join(' ') }}; systemctl daemon-reload
      changed_when: true
