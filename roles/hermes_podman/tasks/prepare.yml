- name: Provide Podman
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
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
    rolespec_validate: false
  vars:
    hermes_packages_needs: ["{{ __hermes_podman_networks['pasta' if __hermes_podman_major | int >= 6 else 'slirp4netns'] }}"]
