# Ubuntu 24.04 keeps bubblewrap's profile here. It also denies capabilities to all that bubblewrap starts.
- name: Provide the distribution's spare profiles
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs:
      - {name: AppArmor's spare profiles, test: test -d /usr/share/apparmor/extra-profiles, Debian: [apparmor-profiles]}
  when: __hermes_userns_host.program == '/usr/bin/bwrap' and __hermes_userns_host.attached == ''

- name: Survey the profiles
  ansible.builtin.import_tasks: survey.yml

- name: Load one profile for the program
  become: true
  become_user: root
  vars:
    __hermes_userns_own: "hermes-stacks{{ __hermes_userns_host.program | replace('/', '.') }}"
    __hermes_userns_profile: >-
      {{ __hermes_userns_host.attached or '/etc/apparmor.d/' ~ (__hermes_userns_host.spare | basename or __hermes_userns_own) }}
  block:
    - name: Activate the distribution's profile
      ansible.builtin.copy:
        src: "{{ __hermes_userns_host.spare }}"
        remote_src: true
        dest: "{{ __hermes_userns_profile }}"
        force: false
        mode: "0644"
        validate: apparmor_parser --skip-kernel-load --skip-cache %s
      when: __hermes_userns_host.attached == '' and __hermes_userns_host.spare != ''

    - name: Write a profile for {{ __hermes_userns_host.program }}
      ansible.builtin.copy:
        content: |
          # Written by hermes-stacks. It adds one permission, and confines nothing.
          abi <abi/4.0>,
          include <tunables/global>

          profile {{ __hermes_userns_own }} {{ __hermes_userns_host.program }} flags=(unconfined) {
            userns,
          }
        dest: "{{ __hermes_userns_profile }}"
        mode: "0644"
        validate: apparmor_parser --skip-kernel-load --skip-cache %s
      when: __hermes_userns_host.attached == '' and __hermes_userns_host.spare == ''

    - name: Load {{ __hermes_userns_profile }}
      ansible.builtin.command:
        argv: [apparmor_parser, --replace, --skip-cache, "{{ __hermes_userns_profile }}"]
      changed_when: true
