live: true
live_removal: true
