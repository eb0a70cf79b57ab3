hermes_plugin_archive: ""
hermes_plugin_protected: false
