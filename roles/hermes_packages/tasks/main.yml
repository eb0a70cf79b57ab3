- name: Look for prerequisites
  ansible.builtin.command:
    argv: [sh, -c, "PATH=$PATH:/usr/sbin:/sbin; {{ item.test }}"]
  loop: "{{ hermes_packages_needs }}"
  register: __hermes_packages_tests
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install prerequisites
  ansible.builtin.include_tasks: install.yml
  when: __hermes_packages_missing | length > 0

- name: Note the prerequisites
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - name: "package {{ item.name }}"
          argv: [sh, -c, "({{ item.test }}) >/dev/null"]
  loop: "{{ hermes_packages_needs }}"
