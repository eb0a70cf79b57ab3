argument_specs:
  main:
    short_description: Have a unit run with its files as they are now, however an earlier run ended
    options:
      hermes_service_unit:
        description: The unit, with its suffix.
        required: true
      hermes_service_advice:
        description: What to do if it does not start. It follows the unit's own last words.
        required: true
      hermes_service_files:
        description: What it reads at its start. It is restarted if one of them has changed since.
        type: list
        elements: str
        default: []
      hermes_service_changed:
        description: Whether to restart it in any case.
        type: bool
        default: false
      hermes_service_account:
        description: Whose user manager has the unit. Empty for the system's.
        default: ""
