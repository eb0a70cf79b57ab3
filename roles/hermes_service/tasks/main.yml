- name: Start {{ hermes_service_unit }}
  ansible.builtin.command:
    argv: "{{ ['bash', '-c', lookup('ansible.builtin.file', 'start.sh'), hermes_service_unit] + hermes_service_files }}"
    expand_argument_vars: false
  environment:
    ACCOUNT: "{{ hermes_service_account }}"
    CHANGED: "{{ 'yes' if hermes_service_changed else '' }}"
    REHEARSE: "{{ 'yes' if ansible_check_mode else '' }}"
    ADVICE: "{{ hermes_service_advice }}"
  register: __hermes_service_started
  changed_when: __hermes_service_started.stdout != ''
  check_mode: false
