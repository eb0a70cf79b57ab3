__hermes_limits_slice: "user-{{ ansible_facts.getent_passwd[hermes_limits_account][1] }}.slice"
__hermes_limits_drop_in: "/etc/systemd/system/{{ __hermes_limits_slice }}.d/hermes-stacks.conf"
__hermes_limits_all:
  - {key: cpus, controller: cpu, amount: "{{ hermes_limits_cpu_percent }}"}
  - {key: memory, controller: memory, amount: "{{ hermes_limits_memory }}"}
  - {key: processes, controller: pids, amount: "{{ hermes_limits_processes }}"}
__hermes_limits_ignored: >-
  {{ __hermes_limits_all | selectattr('amount') | rejectattr('controller', 'in', __hermes_limits_controllers.stdout.split())
     | map(attribute='key') }}
