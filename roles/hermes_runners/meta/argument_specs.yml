argument_specs:
  main:
    short_description: The programs through which MCP servers are usually started
    options:
      hermes_runners_uv:
        description: The C(prefix) for the uv of C(files/uv.txt), which stays on removal. Empty for none.
        type: dict
        default: {}
      hermes_runners_npx:
        description: Whether to provide npx, from the distribution's packages.
        type: bool
        default: false
