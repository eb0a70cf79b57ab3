- name: Look for what forbids user namespaces
  ansible.builtin.command:
    argv: >-
      {{ [ansible_python_interpreter | default('python3'), '-I', '-', hermes_userns_program, __hermes_userns_kernel,
          __hermes_userns_restriction] + __hermes_userns_open | list }}
    stdin: "{{ lookup('ansible.builtin.file', 'survey.py') }}"
  register: __hermes_userns_survey
  changed_when: false
  check_mode: false
