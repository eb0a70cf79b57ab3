argument_specs:
  main:
    short_description: One commit of Hermes, installed by that commit's own installer, for stacks to share
    options:
      hermes_source_commit:
        description: The full hash.
        required: true
      hermes_source_url:
        description: The git repository.
        required: true
      hermes_source_prefix:
        description: Holds the checkout, its Python and its packages. It stays on removal, since other stacks may use it.
        required: true
      hermes_source_archive:
        description: A git bundle on the controller, in place of the URL.
        type: path
        default: ""
      hermes_source_branch:
        description: Has no effect. The commit may be on any branch or tag.
        default: main
      hermes_source_extras:
        description: Extras of the hermes-agent package.
        type: list
        elements: str
        default: []
      hermes_source_shared:
        description: Whether it is for dedicated accounts, and so becomes root's.
        type: bool
        default: false
