__hermes_bubblewrap_needs:
  - name: bubblewrap {{ hermes_bubblewrap_oldest }} or later
    test: >-
      version=$(bwrap --version) && printf '%s\n' {{ hermes_bubblewrap_oldest | quote }} "${version##* }" | sort -CV
    Debian: [bubblewrap]
    RedHat: [bubblewrap]
    hint: upgrade the system, or use the docker backend
  - {name: prlimit, test: command -v prlimit, Debian: [util-linux], RedHat: [util-linux]}
