argument_specs:
  main:
    short_description: Totals for an account's systemd slice. It needs hermes_session first.
    options:
      hermes_limits_account:
        description: An existing account.
        required: true
      hermes_limits_cpu_percent:
        description: Of one core. Zero is unlimited.
        type: int
        default: 0
      hermes_limits_memory:
        description: In MiB, with no swap on top. Zero is unlimited.
        type: int
        default: 0
      hermes_limits_processes:
        description: Processes and threads. Zero leaves the host's default.
        type: int
        default: 0
