argument_specs:
  main:
    short_description: Delete a folder, unless something is mounted in it. One that is itself a mount point is emptied.
    options:
      hermes_delete_path:
        description: An absolute path. A link is deleted, and never followed.
        required: true
      hermes_delete_as:
        description: The account to delete as, where that account can change the way to the folder.
        default: ""
      hermes_delete_only_look:
        description: Only fail if something is mounted in it, for a script that is about to replace the folder.
        type: bool
        default: false
