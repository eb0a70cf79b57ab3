- name: List what only an administrator can add
  ansible.builtin.fail:
    msg: |-
      these are missing and cannot be installed from here. Ask the administrator for them, then run `up` again:
      {% for need in __hermes_packages_choices %}
        - {{ need.name }}: {{ need.packages | join(' ') or need.hint | default('no package is known for this system') }}
      {% endfor %}
  when: >-
    not hermes_stacks_root | default(true) or __hermes_packages_choices | rejectattr('packages') | length > 0

- name: Install packages
  become: true
  become_user: root
  block:
    - name: Look for services that are already there
      ansible.builtin.command:
        argv: [systemctl, cat, "{{ item }}"]
      loop: "{{ hermes_packages_unwanted_units }}"
      register: __hermes_packages_units
      changed_when: false
      failed_when: false
      check_mode: false

    - name: Install with apt {{ __hermes_packages_names | join(', ') }}
      ansible.builtin.apt:
        name: "{{ __hermes_packages_names }}"
        state: latest  # noqa: package-latest (one that is present but failed its test is too old)
        install_recommends: false
        update_cache: true
        lock_timeout: 60
        policy_rc_d: "{{ 101 if hermes_packages_unwanted_units else omit }}"
      when: ansible_facts.pkg_mgr == 'apt'

    - name: Install {{ __hermes_packages_names | join(', ') }}
      ansible.builtin.package:
        name: "{{ __hermes_packages_names }}"
      when: ansible_facts.pkg_mgr != 'apt'

    - name: Leave new services off
      ansible.builtin.systemd_service:
        name: "{{ item.item }}"
        enabled: false
      loop: "{{ __hermes_packages_units.results | selectattr('rc', 'ne', 0) }}"
      register: __hermes_packages_off
      failed_when: __hermes_packages_off is failed and 'Could not find' not in __hermes_packages_off.msg
