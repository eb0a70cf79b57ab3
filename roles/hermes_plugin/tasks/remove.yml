- name: Spare what is mounted among the plugins
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ __hermes_plugin_folder }}"
    hermes_delete_only_look: true

- name: Remove the plugin
  ansible.builtin.command:
    argv:
      - bash
      - -c
      - |
        {{ __hermes_plugin_functions }}
        held=$0
        if is_ours "$0" && { [ "$(id -u)" != 0 ] || hold "$0"; }; then rm -rf "$held/$1"; fi
      - "{{ __hermes_plugin_folder }}"
      - "{{ hermes_plugin_name }}"
    expand_argument_vars: false
    removes: "{{ __hermes_plugin_folder }}/{{ hermes_plugin_name }}/.hermes-stacks"
