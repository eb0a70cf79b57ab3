__hermes_plugin_functions: "{{ lookup('ansible.builtin.file', 'plugin.sh') }}"
__hermes_plugin_folder: "{{ hermes_plugin_home }}/plugins"
__hermes_plugin_installed:
  - bash
  - -c
  - "{{ __hermes_plugin_functions }}\ninstalled_commit \"$0\" \"$1\""
  - "{{ __hermes_plugin_folder }}"
  - "{{ hermes_plugin_name }}"
