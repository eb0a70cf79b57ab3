hermes_delete_as: ""
hermes_delete_only_look: false
