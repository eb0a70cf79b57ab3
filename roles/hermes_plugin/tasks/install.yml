- name: Provide git
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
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
    hermes_builder_variables: "{{ __hermes_plugin_variables | combine({'URL': hermes_plugin_url}) }}"
