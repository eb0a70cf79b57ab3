- name: Look for the plugin
  ansible.builtin.command:
    argv: "{{ __hermes_plugin_installed }}"
    expand_argument_vars: false
  register: __hermes_plugin_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install the plugin
  ansible.builtin.include_tasks: install.yml
  when: __hermes_plugin_found.stdout != hermes_plugin_commit

- name: Note the plugin
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: "plugin {{ hermes_plugin_name }}", argv: "{{ __hermes_plugin_installed }}"}
