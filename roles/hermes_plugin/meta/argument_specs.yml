argument_specs:
  main:
    short_description: One of Hermes's plugins at a pinned commit, in a Hermes home
    options:
      hermes_plugin_name:
        description: The plugin, and its folder in the repository.
        required: true
      hermes_plugin_home:
        description: HERMES_HOME.
        required: true
      hermes_plugin_commit:
        description: The full hash.
        required: true
      hermes_plugin_url:
        description: The git repository.
        required: true
      hermes_plugin_archive:
        description: A git bundle on the controller, in place of the URL.
        default: ""
      hermes_plugin_protected:
        description: Whether the home is a dedicated account's, so that its plugins are root's.
        type: bool
        default: false
