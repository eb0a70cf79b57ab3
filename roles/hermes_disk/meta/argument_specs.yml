argument_specs:
  main:
    short_description: Put an account's folders on one ext4 image of a fixed size. Removal moves their files back.
    options:
      hermes_disk_account:
        description: An existing account. Its processes are ended whenever files have to move.
        required: true
      hermes_disk_data:
        description: A root-owned folder for the image.
        required: true
      hermes_disk_policy:
        description: A root-owned folder for the script that mounts it.
        required: true
      hermes_disk_size:
        description: In MiB. It grows while mounted. To shrink, the files move out and in again.
        type: int
        required: true
      hermes_disk_folders:
        description: Paths, by their name inside the image.
        type: dict
        required: true
