argument_specs:
  main:
    short_description: The gateway's unit, which starts only on a proven configuration. It needs hermes_session first.
    options:
      hermes_gateway_name:
        description: The unit is hermes-stacks-NAME.service.
        required: true
      hermes_gateway_account:
        description: Who runs it.
        required: true
      hermes_gateway_policy:
        description: The folder with C(enter) and the stamp C(proven).
        required: true
      hermes_gateway_writable:
        description: The paths that it may write to.
        type: list
        elements: str
        required: true
      hermes_gateway_readable:
        description: Paths that it must see, even under /home or /tmp.
        type: list
        elements: str
        default: []
      hermes_gateway_hardening:
        description: Directives for the unit.
        type: dict
        default: {}
      hermes_gateway_read_only:
        description: Files inside the writable paths that it must not replace, if they exist.
        type: list
        elements: str
        default: []
      hermes_gateway_watchdog_seconds:
        description: Restarts a gateway that is silent for this long. config.yaml must have C(gateway.systemd_watchdog_seconds) too.
        type: int
        default: 0
