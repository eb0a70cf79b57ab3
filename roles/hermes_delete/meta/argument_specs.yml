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
