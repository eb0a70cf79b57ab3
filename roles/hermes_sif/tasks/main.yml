- name: Look for the SIF
  ansible.builtin.command:
    argv:
      - sh
      - -c
      - for sif in "$2" "$3"; do if sh -c "$0" "$sif" "$1"; then echo "$sif"; break; fi; done
      - "{{ __hermes_sif_is_current }}"
      - "{{ hermes_sif_source }}"
      - "{{ hermes_sif_file }}"
      - "{{ hermes_sif_path }}"
    expand_argument_vars: false
  register: __hermes_sif_found
  changed_when: false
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
      SIF: "{{ hermes_sif_file }}"
      MODE: "{{ __hermes_sif_folder_mode }}"
      SOURCE: "{{ hermes_sif_source }}"
      REFERENCE: "{{ hermes_sif_reference }}"
      LOGIN_PIPE: "{{ hermes_sif_login_pipe }}"
      DEFINITION: "{{ hermes_sif_definition }}"
  when: __hermes_sif_current == ''

# A copy, since making or deleting a hard link would move the change time of both.
- name: Put the SIF in place
  ansible.builtin.shell:
    cmd: |
      set -e
      umask 022
      [ -z "$SAME" ] || cp --reflink=auto --remove-destination "$SAME" "$SIF.new"
      sync "$SIF.new"
      rm -f "$SIF.sha256"
      mv -fT "$SIF.new" "$SIF"
      cd "$(dirname "$SIF")"
      { printf '# %s\n' "$SOURCE" && sha256sum "$(basename "$SIF")"; } > "$SIF.sha256"
  environment:
    SAME: "{{ __hermes_sif_current }}"
    SIF: "{{ hermes_sif_file }}"
    SOURCE: "{{ hermes_sif_source }}"
  changed_when: true
  when: __hermes_sif_current != hermes_sif_file

# Any write moves the change time, and reading gigabytes at each refresh would be slow.
- name: Note the SIF
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_sif_record }}"
        - name: "image {{ hermes_sif_file }}"
          argv: [env, TZ=UTC, stat, -c, "%U %a, %s bytes, changed %z", "{{ hermes_sif_file }}"]
        - stock: ["{{ hermes_sif_file }}", "{{ __hermes_sif_record }}"]
