argument_specs:
  main:
    short_description: bubblewrap, usable by the account
    options:
      hermes_bubblewrap_account:
        description: Who runs it. Empty for the login.
        default: ""
      hermes_bubblewrap_oldest:
        description: The oldest version that will do. The default is what upstream's plugin needs.
        default: "0.9"
      hermes_bubblewrap_userns:
        description: See C(hermes_userns_permit).
        choices: [program, host]
        default: program
