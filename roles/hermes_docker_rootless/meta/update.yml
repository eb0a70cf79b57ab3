live: true
restarts: true
