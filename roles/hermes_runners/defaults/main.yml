hermes_runners_uv: {}
hermes_runners_npx: false
