downloads: true
beside: [hermes_image, hermes_sif]
live: true
