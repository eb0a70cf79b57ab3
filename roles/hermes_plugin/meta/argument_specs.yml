argument_specs:
  main:
    short_description: One of Hermes's plugins at a pinned commit, or one of ours, in a Hermes home
    options:
      hermes_plugin_name:
        description: The plugin, and its folder in the repository.
        choices: [bubblewrap, singularity]
        required: true
      hermes_plugin_home:
        description: HERMES_HOME.
        required: true
      hermes_plugin_commit:
        description: The full hash. Without it, the plugin is the one of that name in this role's files.
        default: ""
      hermes_plugin_url:
        description: The git repository.
        default: ""
      hermes_plugin_archive:
        description: A git bundle on the controller, in place of the URL.
        type: path
        default: ""
      hermes_plugin_protected:
        description: Whether the home is a dedicated account's, so that its plugins are root's.
        type: bool
        default: false
