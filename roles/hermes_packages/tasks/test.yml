- name: Look for prerequisites
  ansible.builtin.command:
    argv: [sh, -c, "PATH=$PATH:/usr/sbin:/sbin; {{ item.test }}"]
  loop: "{{ hermes_packages_needs }}"
  register: __hermes_packages_tests
  changed_when: false
  failed_when: false
  check_mode: false
