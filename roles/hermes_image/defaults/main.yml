hermes_image_engine: [docker]
hermes_image_account: ""
hermes_image_rootless: false
hermes_image_limits: []
hermes_image_variables: {}
hermes_image_archive: ""
hermes_image_build: ""
