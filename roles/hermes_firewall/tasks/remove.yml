- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_firewall_account }}"
    fail_key: false

- name: Remove the proxy
  ansible.builtin.import_tasks: remove_proxy.yml

- name: Remove the firewall
  when: ansible_facts.getent_passwd[hermes_firewall_account] is not none
  block:
    # What was started behind the rules must not live to see them go.
    - name: End the account's processes, then unload its rules
      ansible.builtin.shell:
        cmd: |
          set -e
          systemctl stop user-{{ __hermes_firewall_uid }}.slice
          setsid -w runuser -u {{ hermes_firewall_account | quote }} -- sh -c 'kill -KILL -1' || true
          systemctl disable --now {{ __hermes_firewall_unit | quote }}
          nft delete table inet {{ __hermes_firewall_table | quote }} 2>/dev/null || true
          nft delete table inet {{ (__hermes_firewall_table ~ '.spare') | quote }} || true
        removes: "/etc/systemd/system/{{ __hermes_firewall_unit }}"

    - name: Remove the firewall's files
      ansible.builtin.file:
        path: "{{ item.dest }}"
        state: absent
      loop: "{{ __hermes_firewall_files }}"

- name: Open the host's resolvers
  ansible.builtin.include_role:
    name: hermes_resolvers
    tasks_from: remove

- name: Forget the firewall's units
  ansible.builtin.systemd_service:
    daemon_reload: true
