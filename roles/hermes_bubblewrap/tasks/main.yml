- name: Refuse a system without bubblewrap
  ansible.builtin.fail:
    msg: "bubblewrap needs Linux. Set `hermes:backend: docker` to use Docker Desktop."
  when: ansible_facts.os_family in ['Darwin', 'FreeBSD']

- name: Provide bubblewrap
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_bubblewrap_needs }}"

- name: Read bubblewrap's version
  ansible.builtin.command: bwrap --version
  register: __hermes_bubblewrap_version
  changed_when: false
  check_mode: false

- name: Refuse an old bubblewrap
  ansible.builtin.fail:
    msg: >-
      this system's newest is {{ __hermes_bubblewrap_version.stdout }}, and Hermes's plugin needs 0.9.
      Upgrade the system, or use the docker backend.
  when: __hermes_bubblewrap_version.stdout.split()[-1] is version('0.9', '<')

- name: Permit user namespaces
  ansible.builtin.include_role:
    name: hermes_userns
  vars:
    hermes_userns_account: "{{ hermes_bubblewrap_account }}"
    hermes_userns_permit: "{{ hermes_bubblewrap_userns }}"
    hermes_userns_program: bwrap
    hermes_userns_probe: [bwrap, --unshare-user, --unshare-net, --ro-bind, /, /, "true"]
