- name: List what only an administrator can add
  ansible.builtin.fail:
    msg: |-
      these are missing and cannot be installed from here. Ask the administrator for them, then run `up` again:
      {% for need in __hermes_packages_choices %}
        - {{ need.name }}: {{ need.packages | join(' ') or need.hint | default('no package is known for this system') }}
      {% endfor %}{{ hermes_packages_otherwise }}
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

    - name: Wait for apt
      ansible.builtin.include_tasks: wait.yml
      when: ansible_facts.pkg_mgr == 'apt' and not ansible_check_mode

    - name: Install with apt {{ __hermes_packages_names | join(', ') }}
      ansible.builtin.apt:
        name: "{{ __hermes_packages_names }}"
        state: latest  # noqa: package-latest (one that is present but failed its test is too old)
        install_recommends: false
        update_cache: "{{ not __hermes_packages_lists_are_new | default(false) }}"
        fail_on_autoremove: true  # a package of ours never displaces the administrator's, such as Docker CE's
        lock_timeout: "{{ hermes_packages_lock_seconds }}"
        policy_rc_d: "{{ 101 if hermes_packages_unwanted_units else omit }}"
      register: __hermes_packages_apt
      failed_when: __hermes_packages_apt is failed and not __hermes_packages_conflict
      when: ansible_facts.pkg_mgr == 'apt'

    - name: Fetch apt's lists only once in a play
      ansible.builtin.set_fact:
        __hermes_packages_lists_are_new: true

    - name: Keep the packages that are there
      ansible.builtin.fail:
        msg: |-
          installing {{ __hermes_packages_names | join(', ') }} would remove {{ __hermes_packages_displaced }}, so nothing was installed. Add these yourself, then run `up` again:
          {% for need in __hermes_packages_choices %}
            - {{ need.name }}: {{ need.hint | default(need.packages | join(' ')) }}
          {% endfor %}
      when: __hermes_packages_conflict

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

- name: Look again
  ansible.builtin.import_tasks: test.yml

- name: List what the packages did not bring
  ansible.builtin.fail:
    msg: |-
      these are still missing after their packages were installed. Add them, then run `up` again:
      {% for need in __hermes_packages_choices %}
        - {{ need.name }} (not in {{ need.packages | join(', ') }}): {{ need.hint | default('`' ~ need.test ~ '` must succeed') }}
      {% endfor %}
  when: __hermes_packages_missing | length > 0 and not ansible_check_mode
