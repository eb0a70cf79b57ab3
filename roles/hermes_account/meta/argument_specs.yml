argument_specs:
  main:
    short_description: A locked account, with folders that it can use but not rearrange
    options:
      hermes_account_name:
        description: The account and its group.
        required: true
      hermes_account_data:
        description: A root-owned folder for the account's home, its temporary files and its engine.
        required: true
      hermes_account_policy:
        description: A root-owned folder for what the account may read and never change.
        required: true
      hermes_account_workspace:
        description: The agent's files. Empty where commands run elsewhere.
        default: ""
      hermes_account_owns_hermes_home:
        description: Gives it that home, as Hermes 0.23 demands. It can then replace any file there that is not immutable.
        type: bool
        default: false
      hermes_account_hermes_home:
        description: HERMES_HOME. Empty where Hermes runs elsewhere.
        default: ""
      hermes_account_shell:
        description: The login shell. With a real one, root owns the home, so that it can own the login files.
        default: /usr/sbin/nologin
      hermes_account_groups:
        description: Its only other groups.
        type: list
        elements: str
        default: []
