hermes_delete_as: ""
