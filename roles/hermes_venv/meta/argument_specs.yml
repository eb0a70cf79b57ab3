argument_specs:
  main:
    short_description: A new virtual environment with locked packages, on the host's Python or else on a pinned one
    description:
      - Run it after C(hermes_contents) has found the installation missing or changed.
    options:
      hermes_venv_title:
        description: What is installed, for messages.
        required: true
      hermes_venv_prefix:
        description: The virtual environment.
        required: true
      hermes_venv_lock:
        description: A requirements file with hashes, or the input of C(hermes_venv_selector).
        required: true
      hermes_venv_selector:
        description: Arguments for the new Python, with which it prints the requirements that it needs of the lock.
        type: list
        elements: str
        default: []
      hermes_venv_oldest:
        description: The oldest Python 3 that will do. The newest is 3.13.
        type: int
        choices: [11, 12]
        required: true
      hermes_venv_version:
        description: Its version, which goes into the file C(.complete) last of all.
        required: true
      hermes_venv_shared:
        description: Whether other accounts run it, so that only the system's folders are searched for a Python.
        type: bool
        required: true
