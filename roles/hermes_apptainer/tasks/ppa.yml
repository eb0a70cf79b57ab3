- name: Provide add-apt-repository
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs:
      - {name: add-apt-repository, test: command -v add-apt-repository, Ubuntu: [software-properties-common]}

# Only these builds carry the AppArmor profile that Ubuntu 24.04 needs.
- name: Add ppa:apptainer/ppa
  ansible.builtin.command:
    argv: [add-apt-repository, --yes, "ppa:apptainer/ppa"]
    creates: /etc/apt/sources.list.d/apptainer-ubuntu-ppa-*
  become: true
  become_user: root
