hermes_apptainer_account: ""
hermes_apptainer_program: apptainer
hermes_apptainer_userns: program
hermes_apptainer_limits: []
hermes_apptainer_package_url: ""
hermes_apptainer_package_file: ""
hermes_apptainer_package_sha256: ""
