- name: Look for the plugin
  ansible.builtin.command:
    argv: "{{ __hermes_plugin_installed }}"
    expand_argument_vars: false
  register: __hermes_plugin_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Spare what is mounted among the plugins
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ __hermes_plugin_folder }}"
    hermes_delete_only_look: true
  when: __hermes_plugin_found.stdout != __hermes_plugin_variables.COMMIT

- name: Install the plugin
  ansible.builtin.include_tasks: install.yml
  when: hermes_plugin_commit != '' and __hermes_plugin_found.stdout != hermes_plugin_commit

- name: Install our own plugin
  ansible.builtin.command:
    argv:
      - bash
      - -ec
      - |
        umask 022
        {{ __hermes_plugin_functions }}
        write_files() { cat > "$1/__init__.py" && printf '%s\n' "$MANIFEST" > "$1/plugin.yaml"; }
        place_plugin write_files
    stdin: "{{ __hermes_plugin_own_code }}"
    expand_argument_vars: false
  environment: "{{ __hermes_plugin_variables | combine({'MANIFEST': __hermes_plugin_own_manifest}) }}"
  changed_when: true
  when: hermes_plugin_commit == '' and __hermes_plugin_found.stdout != __hermes_plugin_variables.COMMIT

- name: Note the plugin
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: "plugin {{ hermes_plugin_name }}", argv: "{{ __hermes_plugin_installed }}"}
