hermes_image_engine: [docker]
hermes_image_account: ""
hermes_image_rootless: false
hermes_image_limits: []
hermes_image_variables: {}
hermes_image_archive: ""
hermes_image_build: ""
hermes_image_fetcher: account
hermes_image_reference: "{{ hermes_image_name }}"
hermes_image_daemon_config: {}
hermes_image_login_pipe: ""
hermes_image_id: ""
