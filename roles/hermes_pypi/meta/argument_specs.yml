argument_specs:
  main:
    short_description: One release of Hermes from PyPI, locked with hashes, in a virtual environment that stacks share
    options:
      hermes_pypi_version:
        description: The release.
        required: true
      hermes_pypi_prefix:
        description: The virtual environment. It stays on removal, since other stacks may use it.
        required: true
      hermes_pypi_extras:
        description: Extras of the hermes-agent package.
        type: list
        elements: str
        default: []
      hermes_pypi_packages:
        description: More requirements, of those that the lock has.
        type: list
        elements: str
        default: []
      hermes_pypi_shared:
        description: Whether other accounts run it, so that only the system's folders are searched for a Python.
        type: bool
        default: false
