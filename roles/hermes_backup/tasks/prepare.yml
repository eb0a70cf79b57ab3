- name: Provide restic
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_backup_needs + (__hermes_backup_sftp_needs if hermes_backup_over_sftp else []) }}"
