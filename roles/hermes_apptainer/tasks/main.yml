- name: Refuse a system without Apptainer
  ansible.builtin.fail:
    msg: "Apptainer needs Linux. Set `hermes:backend: docker` to use Docker Desktop."
  when: ansible_facts.os_family in ['Darwin', 'FreeBSD']

- name: Look for Apptainer
  ansible.builtin.command:
    argv: [sh, -c, "{{ __hermes_apptainer_recent }}"]
  register: __hermes_apptainer_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install Apptainer
  ansible.builtin.include_tasks: install.yml
  when: __hermes_apptainer_found.rc != 0

- name: Refuse limits that cannot hold
  ansible.builtin.include_tasks: limits.yml
  when: hermes_apptainer_limits | length > 0

- name: Ask where Apptainer's parts are
  ansible.builtin.command:
    argv: "{{ __hermes_apptainer_command + ['buildcfg'] }}"
    chdir: /
  register: __hermes_apptainer_build
  changed_when: false
  check_mode: false

- name: Permit user namespaces
  ansible.builtin.include_role:
    name: hermes_userns
    rolespec_validate: false
  vars:
    hermes_userns_account: "{{ hermes_apptainer_account }}"
    hermes_userns_permit: "{{ hermes_apptainer_userns }}"
    hermes_userns_program: "{{ __hermes_apptainer_build.stdout | regex_findall('(?m)^LIBEXECDIR=(.*)$') | first }}/apptainer/bin/starter"
    hermes_userns_probe: "{{ hermes_apptainer_probe }}"

- name: Note Apptainer
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: package Apptainer, argv: [sh, -c, "{{ __hermes_apptainer_recent }}"]}
