- name: Create the folders for the resolvers' guard
  ansible.builtin.command:
    argv: "{{ ['sh', '-c', 'umask 022; mkdir -pv -- \"$@\"', 'sh'] + __hermes_resolvers_paths | map('dirname') | list }}"
  register: __hermes_resolvers_folders
  changed_when: __hermes_resolvers_folders.stdout != ''

- name: Write the resolvers' guard
  ansible.builtin.copy:
    src: resolvers.py
    dest: "{{ __hermes_resolvers_script }}"
    mode: "0600"

- name: Have the guard run when a resolver starts
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
  loop: "{{ __hermes_resolvers_files }}"

- name: Have the guard run when an account is added
  ansible.builtin.systemd_service:
    name: "{{ __hermes_resolvers_watcher }}"
    enabled: true
    state: started
    daemon_reload: true

- name: Close the host's resolvers, now and at boot
  ansible.builtin.systemd_service:
    name: "{{ __hermes_resolvers_unit }}"
    enabled: true
    state: "{{ omit if ansible_check_mode else 'restarted' }}"

- name: Note the resolvers' guard
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - name: the guard of the host's resolvers
          argv: "{{ ['sh', '-c', 'cat \"$@\" | cksum', 'sh'] + __hermes_resolvers_paths }}"
        - name: "unit {{ __hermes_resolvers_watcher }}"
          argv: [systemctl, show, "--property=ActiveState,UnitFileState", "{{ __hermes_resolvers_watcher }}"]
        - name: open sockets of resolvers
          argv: [sh, -c, 'find /run/systemd/resolve /run/nscd -maxdepth 1 -type s -perm -o+w 2>/dev/null | wc -l']
        - name: the D-Bus rule for systemd-resolved
          argv: [grep, -cF, 'user="{{ hermes_resolvers_account }}"><deny', /etc/dbus-1/system.d/hermes-stacks-resolvers.conf]
