hermes_sif_account: ""
hermes_sif_program: apptainer
hermes_sif_reference: ""
hermes_sif_archive: ""
hermes_sif_definition: ""
hermes_sif_login_pipe: ""
hermes_sif_file: "{{ hermes_sif_path }}"
