__hermes_source_needs:
  - {name: git, test: command -v git, Debian: [git, ca-certificates], RedHat: [git-core]}
  - {name: curl, test: command -v curl, Debian: [curl, ca-certificates], RedHat: [curl]}
  - {name: tar, test: command -v tar, Debian: [tar], RedHat: [tar]}
  - name: libatomic
    test: '[ "$(uname)" != Linux ] || ldconfig -p | grep -q libatomic'
    Debian: [libatomic1]
    RedHat: [libatomic]
# The mark counts only in a folder of ours: the builder may have written one before a run was cut short.
__hermes_source_installed:
  - sh
  - -c
  - test -O "$0" && test -x "$0"/hermes-agent/.hermes/bin/hermes && cat "$0"/.complete
  - "{{ hermes_source_prefix }}"
