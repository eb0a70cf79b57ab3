hermes_session_ranges: {}
