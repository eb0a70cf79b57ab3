- name: Ask the kernel what it can limit
  ansible.builtin.command:
    argv: [cat, /sys/fs/cgroup/cgroup.controllers]
  register: __hermes_limits_controllers
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse limits that would be ignored
  ansible.builtin.fail:
    msg: >-
      this host cannot enforce account.limits.{{ __hermes_limits_ignored | join(', account.limits.') }}: it has no such
      cgroup v2 controllers. Boot it with systemd.unified_cgroup_hierarchy=1, or remove these keys.
  when: __hermes_limits_ignored | length > 0

- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_limits_account }}"

- name: Create the slice's drop-in folder
  ansible.builtin.file:
    path: "{{ __hermes_limits_drop_in | dirname }}"
    state: directory
    mode: "0755"

- name: Limit the account's slice
  ansible.builtin.template:
    src: slice.conf.j2
    dest: "{{ __hermes_limits_drop_in }}"
    mode: "0644"

# Always: an earlier run may have ended between the file and this.
- name: Apply the limits
  ansible.builtin.systemd_service:
    daemon_reload: true

- name: Note the limits
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_limits_drop_in }}", reload: []}
        - name: "limits of {{ __hermes_limits_slice }}"
          argv: [systemctl, show, "--property=CPUQuotaPerSecUSec,MemoryMax,TasksMax", "{{ __hermes_limits_slice }}"]
