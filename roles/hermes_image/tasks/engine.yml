- name: Refuse Docker from snap
  ansible.builtin.include_role:
    name: hermes_docker
    tasks_from: no_snap
  when: hermes_image_engine[0] == 'docker'

- name: Ask the engine what it can do  # noqa: jinja[invalid]
  ansible.builtin.command:
    argv: "{{ __hermes_image_command + ['info', '--format', __hermes_image_as_json] }}"
  vars:
    __hermes_image_as_json: !unsafe "{{json .}}"
  register: __hermes_image_answer
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse an engine that does not answer
  ansible.builtin.fail:
    msg: >-
      {{ hermes_image_engine[0] }} does not answer {{ hermes_image_account or 'your account' }}. Install and start
      it, and give the account access; or have the stack set one up, with `account: {mode: dedicated}`.
      {{ __hermes_image_answer.stderr or __hermes_image_answer.stdout[:300] }}
  when: __hermes_image_answer.rc != 0 or __hermes_image_info.ServerErrors is defined

- name: Refuse limits that would be ignored
  ansible.builtin.fail:
    msg: >-
      this engine would accept limits.{{ __hermes_image_ignored | join(', limits.') }} and ignore them: it has no
      such cgroup controllers. A rootless engine needs cgroup v2; boot the host with
      systemd.unified_cgroup_hierarchy=1, or say `limits: unlimited`.
  when: __hermes_image_ignored | length > 0
