hermes_limits_cpu_percent: 0
hermes_limits_memory: 0
hermes_limits_processes: 0
