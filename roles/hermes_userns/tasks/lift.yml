# A probe can fail for other reasons, and then the host keeps its protection.
- name: Try once without the restriction
  ansible.builtin.command:
    argv: "{{ ['sh', '-c', __hermes_userns_trial, __hermes_userns_switch] + __hermes_userns_as_login + __hermes_userns_command }}"
    expand_argument_vars: false
  vars:
    __hermes_userns_trial: trap 'echo 1 > "$0"' EXIT; echo 0 > "$0" && "$@"
    __hermes_userns_switch: "{{ __hermes_userns_kernel }}/{{ __hermes_userns_restriction | replace('.', '/') }}"
    __hermes_userns_as_login: "{{ [] if hermes_userns_account else ['runuser', '-u', __hermes_userns_host.login, '--'] }}"
  become: true
  become_user: root
  register: __hermes_userns_unrestricted
  changed_when: false
  failed_when: false

- name: Turn the restriction off
  ansible.builtin.include_tasks: switch.yml
  vars:
    __hermes_userns_setting: "{{ __hermes_userns_restriction }}=0"
  when: __hermes_userns_unrestricted.rc == 0

- name: Try a last time
  ansible.builtin.import_tasks: probe.yml
