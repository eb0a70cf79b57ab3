hermes_userns_account: ""
hermes_userns_permit: program
