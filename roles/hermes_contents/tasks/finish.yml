- name: Record the new installation's files
  ansible.builtin.command:
    argv: "{{ __hermes_contents_command + ['finish', hermes_contents_state.place] }}"
    expand_argument_vars: false
  changed_when: true
