hermes_plugin_archive: ""
hermes_plugin_protected: false
hermes_plugin_commit: ""
hermes_plugin_url: ""
