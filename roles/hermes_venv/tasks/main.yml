- name: Provide Python
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_venv_needs }}"

- name: List the host's Pythons
  ansible.builtin.command:
    argv: [sh, -c, "{{ __hermes_venv_list_pythons }}"]
  register: __hermes_venv_pythons
  changed_when: false
  failed_when: __hermes_venv_pythons.rc != 0 and not ansible_check_mode
  check_mode: false

- name: Remove an unfinished installation
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ __hermes_venv_place }}"

- name: Bring a Python of our own
  ansible.builtin.include_tasks: python.yml
  when: __hermes_venv_suitable | length == 0 and not ansible_check_mode

# Not the pip module, which needs packages of its own on the host. Wheels only: a build would run its code.
- name: Install {{ hermes_venv_title ~ " " ~ hermes_venv_version }}
  ansible.builtin.shell:
    cmd: |
      set -e
      umask 022
      place={{ __hermes_venv_place | quote }}
      {{ __hermes_venv_python | quote }} -m venv "$place" >&2 </dev/null
      {{ '"$place/bin/python" ' ~ hermes_venv_selector | map('quote') | join(' ') if hermes_venv_selector else 'cat' }} > "$place/requirements.txt"
      "$place/bin/python" {{ __hermes_venv_pip }} --requirement "$place/requirements.txt"
    stdin: "{{ hermes_venv_lock }}"
  changed_when: true

- name: Mark the installation as whole
  ansible.builtin.copy:
    content: "{{ hermes_venv_version }}\n"
    dest: "{{ __hermes_venv_place }}/.complete"
    mode: "0644"

- name: Record the installation, and put it in use
  ansible.builtin.include_role:
    name: hermes_contents
    tasks_from: finish
  vars:
    hermes_contents_prefix: "{{ hermes_venv_prefix }}"
    hermes_contents_shared: "{{ hermes_venv_shared }}"
