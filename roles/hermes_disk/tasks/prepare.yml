- name: Provide the disk's tools
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_disk_needs }}"
