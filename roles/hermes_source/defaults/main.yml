hermes_source_archive: ""
hermes_source_branch: main
hermes_source_extras: []
hermes_source_shared: false
