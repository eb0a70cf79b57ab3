- name: Look for the SIF
  ansible.builtin.command:
    argv: [sh, -c, "{{ __hermes_sif_is_current }}", "{{ hermes_sif_path }}", "{{ hermes_sif_source }}"]
    expand_argument_vars: false
  register: __hermes_sif_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Build the SIF
  ansible.builtin.include_role:
    name: hermes_builder
  vars:
    hermes_builder_what: the SIF
    hermes_builder_separate: "{{ hermes_sif_account != '' }}"
    hermes_builder_upload: "{{ hermes_sif_archive or hermes_sif_definition }}"
    # Root stays out of a dedicated account's scratch folder.
    hermes_builder_folder: "{{ '/var/tmp' if hermes_sif_account else hermes_sif_scratch }}"
    hermes_builder_script: "{{ lookup('ansible.builtin.file', 'build-sif.sh') }}"
    hermes_builder_variables:
      PROGRAM: "{{ hermes_sif_program }}"
      SIF: "{{ hermes_sif_path }}"
      MODE: "{{ __hermes_sif_folder_mode }}"
      SOURCE: "{{ hermes_sif_source }}"
      REFERENCE: "{{ hermes_sif_reference }}"
      LOGIN_PIPE: "{{ hermes_sif_login_pipe }}"
      DEFINITION: "{{ hermes_sif_definition }}"
  when: __hermes_sif_found.rc != 0

# Any write moves the change time, and reading gigabytes at each refresh would be slow.
- name: Note the SIF
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_sif_record }}"
        - name: "image {{ hermes_sif_path }}"
          argv: [env, TZ=UTC, stat, -c, "%U %a, %s bytes, changed %z", "{{ hermes_sif_path }}"]
