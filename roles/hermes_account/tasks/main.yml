- name: Create the account's other groups
  ansible.builtin.group:
    name: "{{ item }}"
    system: true
  loop: "{{ hermes_account_groups }}"

- name: Create the account
  ansible.builtin.user:
    name: "{{ hermes_account_name }}"
    comment: "hermes-stacks {{ hermes_stacks_owner | default('playbook') }}"
    home: "{{ hermes_account_data }}/account"
    create_home: false
    shell: "{{ hermes_account_shell }}"
    password: "*"
    groups: "{{ hermes_account_groups }}"

# Made with the account's folders, they would be closed to every other account.
- name: Create the folders above the account's
  ansible.builtin.command:
    argv: "{{ ['sh', '-c', 'umask 022; mkdir -pv -- \"$@\"', 'sh'] + __hermes_account_folders | map(attribute='path') | map('dirname') | list }}"
  register: __hermes_account_parents
  changed_when: __hermes_account_parents.stdout != ''

- name: Create the account's folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    follow: false
    owner: "{{ item.owner }}"
    group: "{{ hermes_account_name }}"
    mode: "{{ item.mode }}"
  loop: "{{ __hermes_account_folders }}"

- name: Note the account
  ansible.builtin.set_stats:
    data:
      hermes_owned: "{{ [__hermes_account_entry] + __hermes_account_folders }}"
  vars:
    __hermes_account_entry:
      name: "account {{ hermes_account_name }}"
      argv: [sh, -c, 'id -nG "$0"; getent passwd "$0" | cut -d: -f6-; getent shadow "$0" | cut -d: -f2 | cut -c1', "{{ hermes_account_name }}"]
