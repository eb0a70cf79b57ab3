downloads: true
live: true
