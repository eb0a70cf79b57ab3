argument_specs:
  main:
    short_description: The sandbox's SIF, built when its source changes and swapped in whole
    options:
      hermes_sif_path:
        description: The SIF. Its folder is deleted on removal.
        required: true
      hermes_sif_file:
        description:
          - Another name for the SIF in the same folder, so that the one in use stays as it is.
          - If C(hermes_sif_path) is from the same source, it is copied and nothing is built.
      hermes_sif_source:
        description: One line that changes when the source does.
        required: true
      hermes_sif_scratch:
        description: The account's folder for instances. It is deleted on removal.
        required: true
      hermes_sif_account:
        description: Who uses it. Empty for the login; otherwise it is root's.
        default: ""
      hermes_sif_program:
        description: Apptainer, by name or path.
        default: apptainer
      hermes_sif_reference:
        description: An image in a registry.
        default: ""
      hermes_sif_archive:
        description: A file from C(docker save), an OCI archive or a SIF, on the controller.
        type: path
        default: ""
      hermes_sif_definition:
        description: A definition file, on the controller.
        type: path
        default: ""
      hermes_sif_login_pipe:
        description: A named pipe on the host that holds a registry's login, as JSON with C(Username) and C(Secret).
        default: ""
