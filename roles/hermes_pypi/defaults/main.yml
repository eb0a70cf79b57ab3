hermes_pypi_extras: []
hermes_pypi_packages: []
hermes_pypi_shared: false
