hermes_gateway_readable: []
hermes_gateway_hardening: {}
