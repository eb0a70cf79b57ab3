argument_specs:
  main:
    short_description: Install what is missing, or list it for the administrator
    options:
      hermes_packages_needs:
        description:
          - Each has a C(name), a shell C(test) that succeeds where it is present, and its packages under
            C(Debian), C(RedHat) or a distribution's name. C(hint) says what to do where there is no package.
        type: list
        elements: dict
        required: true
      hermes_packages_unwanted_units:
        description: Services that these packages would start. They are left off, unless they were there before.
        type: list
        elements: str
        default: []
      hermes_packages_lock_seconds:
        description: How long to wait for another program that is using apt.
        type: int
        default: 1800
      hermes_packages_otherwise:
        description: What a user can do who cannot get them.
        default: ""
