- name: Remove the login
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: ["{{ __hermes_ssh_target_keys }}", "{{ __hermes_ssh_target_drop_in }}", "{{ __hermes_ssh_target_bundle }}"]

- name: Reload sshd, unless its configuration is broken
  ansible.builtin.command:
    argv: "{{ ['sh', '-c', 'if /usr/sbin/sshd -t; then exec \"$@\"; fi', 'sh'] + __hermes_ssh_target_reload }}"
  changed_when: true
