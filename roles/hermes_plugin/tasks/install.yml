- name: Provide git
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs:
      - {name: git, test: command -v git, Debian: [git, ca-certificates], RedHat: [git-core]}
      - {name: tar, test: command -v tar, Debian: [tar], RedHat: [tar]}

# Not `hermes plugins install`: it would run as the account, and rewrite config.yaml.
- name: Fetch the plugin
  ansible.builtin.include_role:
    name: hermes_builder
  vars:
    hermes_builder_what: "the {{ hermes_plugin_name }} plugin"
    hermes_builder_separate: "{{ hermes_plugin_protected }}"
    hermes_builder_upload: "{{ hermes_plugin_archive }}"
    hermes_builder_script: "{{ __hermes_plugin_functions }}\n{{ lookup('ansible.builtin.file', 'install-plugin.sh') }}"
    hermes_builder_variables:
      URL: "{{ hermes_plugin_url }}"
      COMMIT: "{{ hermes_plugin_commit }}"
      PLUGINS: "{{ __hermes_plugin_folder }}"
      NAME: "{{ hermes_plugin_name }}"
