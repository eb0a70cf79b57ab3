hermes_service_files: []
hermes_service_changed: false
hermes_service_account: ""
