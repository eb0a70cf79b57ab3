__hermes_alerts_unit_file: "/etc/systemd/system/{{ hermes_alerts_unit }}"
__hermes_alerts_lock: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
# By the version that its Python has now, which an upgrade of the system changes.
__hermes_alerts_installed:
  - "{{ hermes_alerts_prefix }}/bin/python"
  - -Ic
  - import importlib.util, sys; sys.exit(not importlib.util.find_spec("apprise"))
