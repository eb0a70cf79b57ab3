__hermes_plugin_functions: "{{ lookup('ansible.builtin.file', 'plugin.sh') }}"
__hermes_plugin_folder: "{{ hermes_plugin_home }}/plugins"
__hermes_plugin_installed:
  - bash
  - -c
  - "{{ __hermes_plugin_functions }}\ninstalled_commit \"$0\" \"$1\""
  - "{{ __hermes_plugin_folder }}"
  - "{{ hermes_plugin_name }}"
__hermes_plugin_own_code: "{{ lookup('ansible.builtin.file', hermes_plugin_name ~ '/__init__.py') }}"
__hermes_plugin_own_manifest: "{{ lookup('ansible.builtin.file', hermes_plugin_name ~ '/plugin.yaml') }}"
__hermes_plugin_variables:
  PLUGINS: "{{ __hermes_plugin_folder }}"
  NAME: "{{ hermes_plugin_name }}"
  COMMIT: "{{ hermes_plugin_commit or (__hermes_plugin_own_code ~ __hermes_plugin_own_manifest) | checksum }}"
  PROTECTED: "{{ 'yes' if hermes_plugin_protected else '' }}"
