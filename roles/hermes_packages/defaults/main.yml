hermes_packages_unwanted_units: []
