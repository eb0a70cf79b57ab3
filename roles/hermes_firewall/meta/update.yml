restarts: true
