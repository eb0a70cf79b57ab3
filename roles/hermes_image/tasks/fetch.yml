- name: Pull or build outside the account
  ansible.builtin.include_role:
    name: hermes_builder
  vars:
    hermes_builder_what: "the image {{ hermes_image_reference }}"
    hermes_builder_separate: "{{ hermes_image_fetcher == 'builder' }}"
    # Programs run from here, which a hardened /var/tmp forbids.
    hermes_builder_folder: /var/lib/hermes_stacks_builder
    hermes_builder_script: "{{ lookup('ansible.builtin.file', 'fetch-image.sh') }}"
    hermes_builder_variables:
      ENGINE: "{{ hermes_image_engine[0] }}"
      ACCOUNTS_ENGINE: "{{ __hermes_image_shell }}"
      NAME: "{{ hermes_image_name }}"
      REFERENCE: "{{ hermes_image_reference }}"
      CONTEXT: "{{ __hermes_image_upload.path ~ '/source' if hermes_image_build else '' }}"
      BUILD_FLAGS: "{{ __hermes_image_build_flags }}"
      DAEMON_CONFIG: "{{ hermes_image_daemon_config | combine(__hermes_image_builder_daemon) | to_json }}"
      LOGIN_PIPE: "{{ hermes_image_login_pipe }}"
