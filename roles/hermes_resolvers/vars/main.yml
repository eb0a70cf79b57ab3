__hermes_resolvers_script: /usr/local/libexec/hermes-stacks-resolvers.py
__hermes_resolvers_command: "{{ ansible_python_interpreter | default('/usr/bin/python3') }} -I -S {{ __hermes_resolvers_script }}"
__hermes_resolvers_unit: hermes-stacks.resolvers.service
__hermes_resolvers_watcher: hermes-stacks.resolvers.path
__hermes_resolvers_units:
  - {src: resolvers.service.j2, dest: "/etc/systemd/system/{{ __hermes_resolvers_unit }}"}
  - {src: resolvers.path.j2, dest: "/etc/systemd/system/{{ __hermes_resolvers_watcher }}"}
# Also for resolvers that are not installed, since they may be later.
__hermes_resolvers_drop_ins:
  - {src: drop-in.conf.j2, dest: /etc/systemd/system/systemd-resolved.service.d/hermes-stacks.conf}
  - {src: drop-in.conf.j2, dest: /etc/systemd/system/systemd-resolved-varlink.socket.d/hermes-stacks.conf}
  - {src: drop-in.conf.j2, dest: /etc/systemd/system/systemd-resolved-monitor.socket.d/hermes-stacks.conf}
  - {src: drop-in.conf.j2, dest: /etc/systemd/system/nscd.service.d/hermes-stacks.conf}
  - {src: drop-in.conf.j2, dest: /etc/systemd/system/unscd.service.d/hermes-stacks.conf}
__hermes_resolvers_files: "{{ __hermes_resolvers_units + __hermes_resolvers_drop_ins }}"
__hermes_resolvers_paths: "{{ [__hermes_resolvers_script] + __hermes_resolvers_files | map(attribute='dest') | list }}"
