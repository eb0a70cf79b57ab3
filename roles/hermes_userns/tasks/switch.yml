- name: Change a switch of the whole host
  become: true
  become_user: root
  vars:
    __hermes_userns_key: "{{ __hermes_userns_setting.split('=') | first }}"
  block:
    - name: Set {{ __hermes_userns_setting }}
      ansible.builtin.command:
        argv:
          - sh
          - -c
          - echo "$0" > "$1"
          - "{{ __hermes_userns_setting.split('=') | last }}"
          - "{{ __hermes_userns_kernel }}/{{ __hermes_userns_key | replace('.', '/') }}"
        expand_argument_vars: false
      changed_when: true

    - name: Keep across reboots {{ __hermes_userns_setting }}
      ansible.builtin.lineinfile:
        path: "{{ __hermes_userns_drop_in }}"
        search_string: "{{ __hermes_userns_key }}="
        line: "{{ __hermes_userns_setting }}"
        create: true
        mode: "0644"
