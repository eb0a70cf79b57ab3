hermes_ssh_target_accept: []
hermes_ssh_target_variables: {}
hermes_ssh_target_tunnel: ""
hermes_ssh_target_authority: ""
hermes_ssh_target_ssh_agent: false
