# Prints the version and path of each Python that can make a virtual environment, the system's first.
# A shared installation must not rest on one in somebody's home. plan/install.py asks the same question.
__hermes_venv_list_pythons: >-
  {{ 'PATH=/usr/bin:/usr/local/bin:/bin;' if hermes_venv_shared else '' }}
  for python in /usr/bin/python3 /usr/bin/python3.1[321] python3.13 python3.12 python3.11 python3; do
  "$python" -I -c 'import ensurepip, sys; print("%d.%d" % sys.version_info[:2], sys.executable)'
  2>/dev/null; done | grep -E '^3[.](9|[1-9][0-9]) '
__hermes_venv_needs:
  - name: Python with venv
    test: "{{ __hermes_venv_list_pythons }}"
    Debian: [python3-venv]
    RedHat: [python3]
    hint: Python 3.9 or later, with its venv and ensurepip modules
__hermes_venv_suitable: >-
  {{ __hermes_venv_pythons.stdout_lines | select('match', '3[.]1[' ~ (hermes_venv_oldest | int - 10) ~ '-3] ')
     | map('split', ' ', 1) | map('last') }}
__hermes_venv_place: "{{ hermes_contents_state.place }}"
__hermes_venv_own_python: "{{ __hermes_venv_place }}/.python"
__hermes_venv_python: "{{ (__hermes_venv_suitable + [__hermes_venv_own_python ~ '/bin/python3.13']) | first }}"
__hermes_venv_pip: "-m pip install --quiet --no-cache-dir --disable-pip-version-check --only-binary=:all: --require-hashes --no-deps"
