- name: Try a user namespace
  ansible.builtin.command:
    argv: "{{ __hermes_userns_command }}"
    expand_argument_vars: false
  register: __hermes_userns_tried
  changed_when: false
  failed_when: false
  check_mode: false
