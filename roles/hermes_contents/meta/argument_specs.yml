argument_specs:
  main:
    short_description: Compare an installation with what was installed, for the roles that install Hermes
    description: >-
      Sets C(hermes_contents_state). Unless that is C(intact), install into its C(place), write C(.complete) there,
      and include C(tasks/finish.yml) with the same variables.
    options:
      hermes_contents_prefix:
        description: The installation.
        required: true
      hermes_contents_shared:
        description: Whether it is root's and other accounts run it, so that not even its bytecode may change.
        type: bool
        default: false
      hermes_contents_title:
        description: What is installed there, for the words of drift.
        default: Hermes
