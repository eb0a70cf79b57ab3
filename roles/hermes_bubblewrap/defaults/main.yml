hermes_bubblewrap_account: ""
hermes_bubblewrap_userns: program
hermes_bubblewrap_oldest: "0.9"
