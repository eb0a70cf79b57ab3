__hermes_backup_unit: "hermes-stacks.backup.{{ hermes_backup_name }}"
__hermes_backup_file: "/etc/systemd/system/{{ __hermes_backup_unit }}"
__hermes_backup_needs:
  - {name: restic, test: command -v restic, Debian: [restic, ca-certificates], RedHat: [restic]}
__hermes_backup_sftp_needs:
  - {name: OpenSSH's client, test: command -v ssh, Debian: [openssh-client], RedHat: [openssh-clients]}
