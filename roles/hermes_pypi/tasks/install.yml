- name: Refuse a release that has no lock
  ansible.builtin.fail:
    msg: Only Hermes {{ __hermes_pypi_locked }} can be installed from PyPI, since no other has a lock.
  when: hermes_pypi_version != __hermes_pypi_locked

- name: Install the locked packages
  ansible.builtin.include_role:
    name: hermes_venv
  vars:
    hermes_venv_title: Hermes
    hermes_venv_prefix: "{{ hermes_pypi_prefix }}"
    hermes_venv_lock: "{{ lookup('ansible.builtin.file', 'lock-' ~ __hermes_pypi_locked ~ '.json') }}"
    hermes_venv_selector: "{{ ['-I', '-c', lookup('ansible.builtin.file', 'requirements.py')] + __hermes_pypi_requirements }}"
    hermes_venv_oldest: 11
    hermes_venv_version: "{{ hermes_pypi_version }}"
    hermes_venv_shared: "{{ hermes_pypi_shared }}"
