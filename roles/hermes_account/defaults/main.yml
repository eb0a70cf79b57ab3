hermes_account_workspace: ""
hermes_account_hermes_home: ""
hermes_account_shell: /usr/sbin/nologin
hermes_account_groups: []
hermes_account_owns_hermes_home: false
