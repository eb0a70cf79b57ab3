- name: Install Python 3.13 for {{ hermes_venv_title }}
  ansible.builtin.shell:
    cmd: |
      set -e
      umask 022
      python={{ __hermes_venv_own_python | quote }}
      installer={{ (__hermes_venv_place ~ '/.installer') | quote }}
      trap 'rm -rf "$installer"' EXIT
      {{ __hermes_venv_pythons.stdout_lines[0].split(' ', 1)[1] | quote }} -m venv "$installer" >&2
      printf '%s\n' {{ lookup('ansible.builtin.file', 'installer.txt') | quote }} > "$installer/requirements.txt"
      "$installer/bin/python" {{ __hermes_venv_pip }} --requirement "$installer/requirements.txt" </dev/null
      "$installer/bin/python" -I -c {{ lookup('ansible.builtin.file', 'install_python.py') | quote }} "$python"
      chmod -R go=rX "$python"
    stdin: "{{ lookup('ansible.builtin.file', 'python-pins.txt') }}"
  register: __hermes_venv_brought
  changed_when: true
  failed_when: false

- name: Say why there is no Python for {{ hermes_venv_title }}
  ansible.builtin.fail:
    msg: |-
      {{ hermes_venv_title }} needs Python 3.{{ hermes_venv_oldest }} to 3.13, and this host has {{ __hermes_venv_listed }}. Installing 3.13 failed:
      {{ __hermes_venv_brought.stderr_lines[-6:] | join(' ') }}
      Put that right, or install one of those Pythons with its venv module, and run `up` again.
  vars:
    __hermes_venv_listed: "{{ __hermes_venv_pythons.stdout_lines | map('split') | map('first') | unique | join(' and ') }}"
  when: __hermes_venv_brought.rc != 0
