argument_specs:
  main:
    short_description: bubblewrap 0.9 or later, usable by the account
    options:
      hermes_bubblewrap_account:
        description: Who runs it. Empty for the login.
        default: ""
      hermes_bubblewrap_userns:
        description: See C(hermes_userns_permit).
        choices: [program, host]
        default: program
