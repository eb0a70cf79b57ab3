- name: Probe
  ansible.builtin.import_tasks: probe.yml

- name: Permit user namespaces
  ansible.builtin.include_tasks: permit.yml
  when: __hermes_userns_tried.rc != 0

- name: Note that user namespaces work
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: "user namespaces for {{ __hermes_userns_name }}", argv: "{{ __hermes_userns_command }}"}
