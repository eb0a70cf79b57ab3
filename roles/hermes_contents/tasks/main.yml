- name: Compare the installation with its record
  ansible.builtin.command:
    argv: "{{ __hermes_contents_command + ['look'] }}"
    expand_argument_vars: false
  register: __hermes_contents_found
  changed_when: false
  check_mode: false

- name: Say how the installation stands
  ansible.builtin.set_fact:
    hermes_contents_state: "{{ __hermes_contents_found.stdout | from_json }}"

- name: Spare what is mounted in an installation that is to be replaced
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ hermes_contents_prefix }}"
    hermes_delete_only_look: true
  when: not hermes_contents_state.intact and hermes_contents_state.place != hermes_contents_prefix

- name: Record an installation that has no record, and is untouched
  ansible.builtin.command:
    argv: "{{ __hermes_contents_command + ['finish', hermes_contents_prefix] }}"
    expand_argument_vars: false
  when: hermes_contents_state.intact and not hermes_contents_state.recorded
  changed_when: true

- name: Note the installation's files
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: "{{ hermes_contents_title }}'s code", argv: "{{ __hermes_contents_command + ['check'] }}"}
