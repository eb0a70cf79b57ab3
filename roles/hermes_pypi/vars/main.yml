__hermes_pypi_locked: 0.19.0
# By the version that its Python has now, which an upgrade of the system changes.
__hermes_pypi_installed:
  - sh
  - -c
  - >-
    cat "$0"/.complete && test -x "$0"/bin/hermes &&
    cd "$0"/lib/python"$("$0"/bin/python -ISc 'import sys; print("%d.%d" % sys.version_info[:2])')"/site-packages &&
    ls -d hermes_agent-*
  - "{{ hermes_pypi_prefix }}"
# As the lock names them.
__hermes_pypi_requirements: >-
  {{ ['hermes-agent==' ~ __hermes_pypi_locked] + hermes_pypi_packages
     + hermes_pypi_extras | map('regex_replace', '^(.+)$', 'hermes-agent[\1]==' ~ __hermes_pypi_locked) }}
