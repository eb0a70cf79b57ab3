- name: Provide Python
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_pypi_needs }}"

- name: Choose a Python
  ansible.builtin.command:
    argv: [sh, -c, "{{ __hermes_pypi_find_python }}"]
  register: __hermes_pypi_python
  changed_when: false
  check_mode: false

# Not the pip module, which needs packages of its own on the host. Wheels only: a build would run its code.
- name: Install Hermes {{ hermes_pypi_version }}
  ansible.builtin.shell:
    cmd: |
      set -e
      umask 022
      {{ __hermes_pypi_python.stdout | quote }} -m venv --clear {{ hermes_pypi_prefix | quote }}
      {{ (hermes_pypi_prefix ~ '/bin/python') | quote }} -m pip install --quiet --no-cache-dir \
        --disable-pip-version-check --only-binary=:all: {{ __hermes_pypi_requirement | quote }}
  changed_when: true

- name: Mark the installation as whole
  ansible.builtin.copy:
    content: "{{ hermes_pypi_version }}\n"
    dest: "{{ __hermes_pypi_complete }}"
    mode: "0644"
