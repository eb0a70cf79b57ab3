# A new cloud server upgrades itself for many minutes, and holds apt's locks meanwhile.
- name: Look for another installation
  ansible.builtin.command:
    argv: "{{ __hermes_packages_lock_holder }}"
  register: __hermes_packages_holder
  changed_when: false

- name: Wait for apt, which is in use by {{ __hermes_packages_holder.stdout }}
  ansible.builtin.command:
    argv: "{{ __hermes_packages_lock_holder }}"
  register: __hermes_packages_waited
  until: __hermes_packages_waited.stdout == ''
  retries: "{{ hermes_packages_lock_seconds // 3 }}"
  delay: 3
  changed_when: false
  ignore_errors: true
  when: __hermes_packages_holder.stdout != ''

- name: Give up waiting
  ansible.builtin.fail:
    msg: >-
      apt is still in use by {{ __hermes_packages_waited.stdout }} after {{ hermes_packages_lock_seconds }} seconds.
      Let that finish, and run `up` again.
  when: __hermes_packages_waited is failed
