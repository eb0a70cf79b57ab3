argument_specs:
  main:
    short_description: Run a build whose downloaded code gets neither root nor any stack's account
    options:
      hermes_builder_what:
        description: What is built, for the task's name.
        required: true
      hermes_builder_script:
        description: Bash, with the functions of C(files/functions.sh).
        required: true
      hermes_builder_variables:
        description: The script's environment.
        type: dict
        default: {}
      hermes_builder_separate:
        description: Whether the play is root's, so that builds need their own account. It stays on removal.
        type: bool
        default: false
      hermes_builder_upload:
        description: A file on the controller. The script finds it at C($WORK/upload).
        type: path
        default: ""
      hermes_builder_folder:
        description: Where C($WORK) is made.
        default: /var/tmp
