- name: Provide the disk's tools
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_disk_needs }}"
