hermes_venv_selector: []
