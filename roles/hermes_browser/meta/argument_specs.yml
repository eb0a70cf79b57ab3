argument_specs:
  main:
    short_description: The distribution's Chromium, and the program through which Hermes drives it
    description:
      - Both stay on removal.
    options:
      hermes_browser_chromium:
        description: The places in which Chromium's own program may be.
        type: list
        elements: str
        required: true
      hermes_browser_driver:
        description: Where agent-browser goes.
        required: true
      hermes_browser_url:
        description: The address of its npm package.
        required: true
      hermes_browser_sha256:
        description: That package's digest.
        required: true
