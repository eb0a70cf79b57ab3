- name: Look for prerequisites
  ansible.builtin.import_tasks: test.yml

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
