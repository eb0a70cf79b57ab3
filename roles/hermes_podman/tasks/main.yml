- name: Provide Podman
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_podman_needs }}"

- name: Ask for Podman's version
  ansible.builtin.command:
    argv: [podman, --version]
  register: __hermes_podman_answer
  changed_when: false
  check_mode: false

- name: Refuse a Podman that is too old
  ansible.builtin.fail:
    msg: >-
      Podman {{ __hermes_podman_version }} is too old: hermes-stacks needs 3.0 or later. Upgrade it, or set
      `docker.runtime: docker`.
  when: __hermes_podman_major | int < 3

- name: Provide Podman's network
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: ["{{ __hermes_podman_networks['pasta' if __hermes_podman_major | int >= 6 else 'slirp4netns'] }}"]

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
  vars:
    hermes_userns_account: "{{ hermes_podman_account }}"
    hermes_userns_permit: "{{ hermes_podman_userns }}"
    hermes_userns_program: podman
    hermes_userns_probe: "{{ (__hermes_podman_in_session if hermes_podman_account else []) + __hermes_podman_command + ['unshare', 'true'] }}"
