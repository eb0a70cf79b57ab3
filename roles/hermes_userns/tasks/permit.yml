- name: Survey the host
  ansible.builtin.import_tasks: survey.yml

- name: Refuse a host that has turned user namespaces off
  ansible.builtin.fail:
    msg: >-
      user namespaces are turned off ({{ __hermes_userns_closed | join(' and ') }} is 0), as hardening baselines
      do, and {{ __hermes_userns_name }} needs them.
      {{ 'To turn them on for every account of this host, set `hermes:user_namespaces: host`; or set'
         if __hermes_userns_has_root else 'Ask the administrator to set' }}
      {{ __hermes_userns_settings | join(' and ') }} in /etc/sysctl.d and run `sysctl --system`.
  when: __hermes_userns_closed | length > 0 and not (__hermes_userns_has_root and hermes_userns_permit == 'host')

- name: Turn user namespaces on
  ansible.builtin.include_tasks: switch.yml
  loop: "{{ __hermes_userns_settings }}"
  loop_control:
    loop_var: __hermes_userns_setting

- name: Permit the one program
  ansible.builtin.include_tasks: apparmor.yml
  when: __hermes_userns_restricted and __hermes_userns_has_root and __hermes_userns_host.obstacle == ''

- name: Try again
  ansible.builtin.import_tasks: probe.yml

- name: Lift AppArmor's restriction
  ansible.builtin.include_tasks: lift.yml
  when: >-
    __hermes_userns_tried.rc != 0 and __hermes_userns_restricted
    and __hermes_userns_has_root and hermes_userns_permit == 'host' and not ansible_check_mode

- name: Refuse a host without user namespaces
  ansible.builtin.fail:
    msg: >-
      {{ __hermes_userns_name }} cannot start a sandbox for {{ hermes_userns_account or 'your account' }}.
      {% if not __hermes_userns_restricted -%}
      No switch of the kernel forbids user namespaces; a container around this host, SELinux or a seccomp filter may.
      {%- else -%}
      AppArmor restricts user namespaces ({{ __hermes_userns_restriction }} is 1), and
      {% if __hermes_userns_host.obstacle -%}
      {{ __hermes_userns_host.obstacle }}.
      {%- elif __hermes_userns_has_root -%}
      the program's profile did not help.
      {%- else -%}
      only root can permit it. Ask the administrator to load
      {{ __hermes_userns_host.attached or __hermes_userns_host.spare
         or 'a profile with a `userns,` rule for ' ~ __hermes_userns_host.program }}
      from /etc/apparmor.d with `apparmor_parser -r`.
      {%- endif %}
      {{ 'To lift the restriction for every program instead, set `hermes:user_namespaces: host`.'
         if __hermes_userns_has_root and hermes_userns_permit != 'host' else '' }}
      {%- endif %}
      It said: {{ __hermes_userns_tried.stderr_lines | default([]) | select | list | last | default('nothing') }}
  when: __hermes_userns_tried.rc != 0 and not (ansible_check_mode and __hermes_userns_has_root)

- name: Report a repair that check mode left out
  ansible.builtin.debug:
    msg: user namespaces would be permitted
  changed_when: true
  when: __hermes_userns_tried.rc != 0
