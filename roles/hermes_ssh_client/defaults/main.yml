hermes_ssh_client_account: ""
hermes_ssh_client_key: "1"
hermes_ssh_client_port: 22
