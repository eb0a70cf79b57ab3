- name: Refuse a system without bubblewrap
  ansible.builtin.fail:
    msg: bubblewrap needs Linux, and the docker backend does not.
  when: ansible_facts.os_family in ['Darwin', 'FreeBSD']

- name: Provide bubblewrap
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_bubblewrap_needs }}"

- name: Permit user namespaces
  ansible.builtin.include_role:
    name: hermes_userns
    rolespec_validate: false
  vars:
    hermes_userns_account: "{{ hermes_bubblewrap_account }}"
    hermes_userns_permit: "{{ hermes_bubblewrap_userns }}"
    hermes_userns_program: bwrap
    hermes_userns_probe: [bwrap, --unshare-all, --ro-bind, /, /, --dev, /dev, --proc, /proc, "true"]
