# The account stays, locked: its files do, and a new account must never inherit its number.
- name: Look for the account
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_account_name }}"
    fail_key: false

- name: Close the account
  when: ansible_facts.getent_passwd[hermes_account_name] is not none
  block:
    - name: End the account's services and processes
      ansible.builtin.shell:
        cmd: |
          account={{ hermes_account_name | quote }}
          loginctl disable-linger "$account"
          systemctl stop "user-$(id -u "$account").slice"
          rm -f "/var/spool/cron/crontabs/$account" "/var/spool/cron/$account"
          setsid -w runuser -u "$account" -- sh -c 'kill -KILL -1' || true
      changed_when: true

    - name: Take away its shell and groups
      ansible.builtin.user:
        name: "{{ hermes_account_name }}"
        create_home: false
        shell: /usr/sbin/nologin
        password: "*"
        groups: []
