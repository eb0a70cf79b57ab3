live: true
