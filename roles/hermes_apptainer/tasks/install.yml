- name: Install the stack's package
  ansible.builtin.include_tasks: package.yml
  when: __hermes_apptainer_may_install and hermes_apptainer_package_sha256 != ''

- name: Add the repository that has Apptainer
  when: __hermes_apptainer_may_install and hermes_apptainer_package_sha256 == ''
  block:
    - name: Add Apptainer's PPA
      ansible.builtin.include_tasks: ppa.yml
      when: ansible_facts.distribution == 'Ubuntu'

    - name: Provide EPEL
      ansible.builtin.include_role:
        name: hermes_packages
        rolespec_validate: false
      vars:
        hermes_packages_needs: ["{{ __hermes_apptainer_epel }}"]
      when: ansible_facts.os_family == 'RedHat' and ansible_facts.distribution != 'Fedora'

- name: Provide Apptainer
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs:
      - "{{ __hermes_apptainer_need | combine(__hermes_apptainer_packages if __hermes_apptainer_may_install else {}) }}"
