hermes_packages_unwanted_units: []
hermes_packages_lock_seconds: 1800
hermes_packages_otherwise: ""
