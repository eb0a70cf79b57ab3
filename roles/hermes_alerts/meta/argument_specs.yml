argument_specs:
  main:
    short_description: Apprise, and the unit that watches a stack as root
    description:
      - The unit starts once its script is there. Apprise and its user stay on removal, since other stacks may use them.
    options:
      hermes_alerts_unit:
        description: The unit's name.
        required: true
      hermes_alerts_script:
        description: The program that watches.
        required: true
      hermes_alerts_prefix:
        description: Apprise's virtual environment.
        required: true
      hermes_alerts_sender:
        description: The user that runs Apprise.
        required: true
      hermes_alerts_records:
        description: The files in which the program remembers what it has told.
        type: list
        elements: str
        required: true
