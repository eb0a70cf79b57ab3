argument_specs:
  main:
    short_description: A socket file, and the unit that it starts, for Hermes's dashboard
    options:
      hermes_dashboard_account:
        description: The account that runs it.
        required: true
      hermes_dashboard_policy:
        description: The stack's policy folder.
        required: true
      hermes_dashboard_name:
        description: The name of both units, without its ending.
        required: true
      hermes_dashboard_socket:
        description: The socket's path.
        required: true
      hermes_dashboard_group:
        description: The group that may connect, besides root.
        required: true
