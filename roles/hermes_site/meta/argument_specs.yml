argument_specs:
  main:
    short_description: HTTPS for a stack's ports on loopback, through the distribution's Caddy
    description:
      - A Caddyfile that is there gains one line, which imports the stacks' sites. Caddy stays on removal.
    options:
      hermes_site_name:
        description: The stack's name.
        required: true
      hermes_site_domains:
        description:
          - Each has a C(name), and C(routes) with a C(path), and a C(port) or a C(socket) file.
          - Unless it is C(public), its certificate comes from Caddy's own authority.
        type: list
        elements: dict
        required: true
