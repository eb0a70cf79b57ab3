hermes_pypi_extras: []
