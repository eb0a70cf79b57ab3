argument_specs:
  main:
    short_description: restic, and a timer that runs a stack's backup as root
    options:
      hermes_backup_name:
        description: The units are hermes-stacks.backup.NAME.timer and .service.
        required: true
      hermes_backup_script:
        description: The program that makes a backup.
        required: true
      hermes_backup_state:
        description: A folder of root's, for restic's cache and the result of the last run.
        required: true
      hermes_backup_calendar:
        description: When it runs, as systemd's C(OnCalendar) has it.
        required: true
      hermes_backup_over_sftp:
        description: Whether restic needs ssh.
        type: bool
        default: false
