- name: Remove the plugin
  ansible.builtin.command:
    argv:
      - bash
      - -c
      - "{{ __hermes_plugin_functions }}\n! is_ours \"$0\" || rm -rf \"$0/$1\""
      - "{{ __hermes_plugin_folder }}"
      - "{{ hermes_plugin_name }}"
    expand_argument_vars: false
    removes: "{{ __hermes_plugin_folder }}/{{ hermes_plugin_name }}/.hermes-stacks"
