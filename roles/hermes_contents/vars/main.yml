__hermes_contents_command:
  - "{{ ansible_python_interpreter | default('python3') }}"
  - -ISc
  - "{{ lookup('ansible.builtin.file', 'contents.py') }}"
  - "{{ hermes_contents_prefix }}"
  - "{{ 'shared' if hermes_contents_shared else 'own' }}"
