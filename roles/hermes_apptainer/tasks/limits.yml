- name: Read the account's cgroup controllers
  ansible.builtin.command:
    argv: "{{ __hermes_apptainer_as_account + ['sh', '-c', __hermes_apptainer_script] }}"
    chdir: /
  vars:
    __hermes_apptainer_script: cat "/sys/fs/cgroup/user.slice/user-$(id -u).slice/user@$(id -u).service/cgroup.controllers"
  register: __hermes_apptainer_delegated
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse limits without a controller
  ansible.builtin.fail:
    msg: >-
      Apptainer cannot enforce limits.{{ __hermes_apptainer_unenforced | join(', limits.') }} here: that needs
      cgroup v2, and a systemd user session with `Delegate=cpu memory pids`. Ask the administrator for those,
      or remove the limits.
  when: __hermes_apptainer_unenforced | length > 0

# In a user namespace it finds the account's systemd through process 1, which hidepid hides.
- name: Ask whether the account sees process 1
  ansible.builtin.command:
    argv: "{{ __hermes_apptainer_as_account + ['test', '-r', '/proc/1/cgroup'] }}"
    chdir: /
  register: __hermes_apptainer_sees_init
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse limits where processes are hidden
  ansible.builtin.fail:
    msg: >-
      Apptainer cannot set limits here: /proc has hidepid, which a neighbour's `account.isolated` also sets.
      Use `account.limits` in place of `limits`.
  when: hermes_apptainer_account | default('', true) != '' and __hermes_apptainer_sees_init.rc != 0
