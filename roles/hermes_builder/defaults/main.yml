hermes_builder_separate: false
hermes_builder_upload: ""
hermes_builder_folder: /var/tmp
hermes_builder_variables: {}
