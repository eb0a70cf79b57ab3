__hermes_bubblewrap_recent: bwrap --version | grep -Eq ' (0\.(9|[1-9][0-9])|[1-9])'
__hermes_bubblewrap_needs:
  - {name: bubblewrap 0.9 or later, test: "{{ __hermes_bubblewrap_recent }}", Debian: [bubblewrap], RedHat: [bubblewrap]}
  - {name: prlimit, test: command -v prlimit, Debian: [util-linux], RedHat: [util-linux]}
