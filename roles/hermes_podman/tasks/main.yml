- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Create Podman's storage
  ansible.builtin.file:
    path: "{{ hermes_podman_engine }}"
    state: directory
    follow: false
    owner: "{{ hermes_podman_account }}"
    group: "{{ hermes_podman_account }}"
    mode: "0700"
  when: hermes_podman_engine != ''

- name: Permit user namespaces
  ansible.builtin.include_role:
    name: hermes_userns
    rolespec_validate: false
  vars:
    hermes_userns_account: "{{ hermes_podman_account }}"
    hermes_userns_permit: "{{ hermes_podman_userns }}"
    hermes_userns_program: podman
    hermes_userns_probe: "{{ (__hermes_podman_in_session if hermes_podman_account else []) + __hermes_podman_command + ['unshare', 'true'] }}"
