- name: Refuse a release that has no lock
  ansible.builtin.fail:
    msg: Only Hermes {{ __hermes_pypi_locked }} can be installed from PyPI, since no other has a lock.
  when: hermes_pypi_version != __hermes_pypi_locked

- name: Provide Python
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_pypi_needs }}"

- name: List the host's Pythons
  ansible.builtin.command:
    argv: [sh, -c, "{{ __hermes_pypi_list_pythons }}"]
  register: __hermes_pypi_pythons
  changed_when: false
  failed_when: __hermes_pypi_pythons.rc != 0 and not ansible_check_mode
  check_mode: false

- name: Remove an unfinished installation
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ __hermes_pypi_place }}"

- name: Bring a Python of our own
  ansible.builtin.include_tasks: python.yml
  when: __hermes_pypi_suitable | length == 0 and not ansible_check_mode

# Not the pip module, which needs packages of its own on the host. Wheels only: a build would run its code.
- name: Install Hermes {{ hermes_pypi_version }}
  ansible.builtin.shell:
    cmd: |
      set -e
      umask 022
      place={{ __hermes_pypi_place | quote }}
      {{ __hermes_pypi_python | quote }} -m venv "$place" >&2 </dev/null
      "$place/bin/python" -I -c {{ lookup('ansible.builtin.file', 'requirements.py') | quote }} \
        {{ __hermes_pypi_requirements | map('quote') | join(' ') }} > "$place/requirements.txt"
      "$place/bin/python" {{ __hermes_pypi_pip }} --requirement "$place/requirements.txt"
    stdin: "{{ lookup('ansible.builtin.file', 'lock-' ~ __hermes_pypi_locked ~ '.json') }}"
  changed_when: true

- name: Mark the installation as whole
  ansible.builtin.copy:
    content: "{{ hermes_pypi_version }}\n"
    dest: "{{ __hermes_pypi_place }}/.complete"
    mode: "0644"

- name: Record the installation, and put it in use
  ansible.builtin.include_role:
    name: hermes_contents
    tasks_from: finish
  vars:
    hermes_contents_prefix: "{{ hermes_pypi_prefix }}"
    hermes_contents_shared: "{{ hermes_pypi_shared }}"
