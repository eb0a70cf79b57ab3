__hermes_hidepid_unit: hermes-stacks.hidepid.service
__hermes_hidepid_files:
  - {src: hidepid.service, dest: "/etc/systemd/system/{{ __hermes_hidepid_unit }}"}
  - {src: bus-policy.conf, dest: /etc/dbus-1/system.d/hermes-stacks.conf}
__hermes_hidepid_state: [sh, -c, "findmnt -no FS-OPTIONS /proc | tail -n 1 | grep -oE 'hidepid=(2|4|invisible|ptraceable)'"]
