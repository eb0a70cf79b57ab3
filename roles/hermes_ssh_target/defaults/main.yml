hermes_ssh_target_accept: []
hermes_ssh_target_variables: {}
