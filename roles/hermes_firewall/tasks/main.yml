- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_firewall_account }}"

- name: Create the proxy's account
  ansible.builtin.user:
    name: "{{ __hermes_firewall_proxy_user }}"
    comment: hermes-stacks proxy
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  when: hermes_firewall_proxy | length > 0

- name: Read what the rules depend on
  ansible.builtin.command:
    argv:
      - "{{ __hermes_firewall_python }}"
      - -I
      - "-"
      - "{{ hermes_firewall_account }}"
      - "{{ __hermes_firewall_proxy_user }}"
      - "{{ __hermes_firewall_proxy_config }}"
      - /usr/local/libexec/hermes-stacks-resolvers.py
    stdin: "{{ lookup('ansible.builtin.file', 'survey.py') }}"
  register: __hermes_firewall_numbers
  changed_when: false
  check_mode: false

# First, since the new rules would not keep others from it.
- name: Remove a proxy that is no longer wanted
  ansible.builtin.include_tasks: remove_proxy.yml
  when: hermes_firewall_proxy | length == 0 and __hermes_firewall_ids.had_proxy

- name: Load the rules
  ansible.builtin.import_tasks: rules.yml

- name: Run the proxy
  ansible.builtin.include_tasks: proxy.yml
  when: hermes_firewall_proxy | length > 0

- name: Close the host's resolvers to an account with an allowlist
  ansible.builtin.include_role:
    name: hermes_resolvers
    tasks_from: "{{ 'main' if __hermes_firewall_is_closed else 'remove' }}"
  vars:
    hermes_resolvers_account: "{{ hermes_firewall_account }}"
  when: __hermes_firewall_is_closed or __hermes_firewall_ids.had_proxy
