hermes_bubblewrap_account: ""
hermes_bubblewrap_userns: program
