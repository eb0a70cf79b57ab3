# Hermes runs on Python 3.11 to 3.13. The system's own, which every account can read, comes first.
__hermes_pypi_find_python: >-
  for python in /usr/bin/python3 /usr/bin/python3.1[321] python3.13 python3.12 python3.11 python3; do
  "$python" -c 'import ensurepip, sys; assert (3, 11) <= sys.version_info < (3, 14); print(sys.executable)'
  2>/dev/null && exit; done; exit 1
__hermes_pypi_old_ubuntu: "{{ ansible_facts.distribution_major_version == '22' }}"
__hermes_pypi_needs:
  - name: Python 3.11 to 3.13 with venv
    test: "{{ __hermes_pypi_find_python }}"
    Debian: [python3-venv]
    Ubuntu: "{{ ['python3.11-venv' if __hermes_pypi_old_ubuntu else 'python3-venv'] }}"
    RedHat: [python3.12]
__hermes_pypi_complete: "{{ hermes_pypi_prefix }}/.complete"
__hermes_pypi_installed:
  - sh
  - -c
  - cat "$0"/.complete && test -x "$0"/bin/hermes && cd "$0"/lib/python*/site-packages && ls -d hermes_agent-*
  - "{{ hermes_pypi_prefix }}"
__hermes_pypi_requirement: "hermes-agent[{{ hermes_pypi_extras | join(',') }}]=={{ hermes_pypi_version }}"
