hermes_gateway_readable: []
hermes_gateway_hardening: {}
hermes_gateway_read_only: []
hermes_gateway_watchdog_seconds: 0
