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

- name: Remove an unfinished installation
  ansible.builtin.file:
    path: "{{ hermes_pypi_prefix }}"
    state: absent

- name: Install Hermes {{ hermes_pypi_version }}
  ansible.builtin.pip:
    name: "hermes-agent{{ '[%s]' % hermes_pypi_extras | join(',') if hermes_pypi_extras else '' }}=={{ hermes_pypi_version }}"
    virtualenv: "{{ hermes_pypi_prefix }}"
    virtualenv_command: "{{ __hermes_pypi_python.stdout | quote }} -m venv"
    # Wheels only: building a package would run its code, perhaps as root.
    extra_args: "--only-binary=:all: --no-cache-dir --disable-pip-version-check"
    umask: "0022"

- name: Mark the installation as whole
  ansible.builtin.copy:
    content: "{{ hermes_pypi_version }}\n"
    dest: "{{ __hermes_pypi_complete }}"
    mode: "0644"
