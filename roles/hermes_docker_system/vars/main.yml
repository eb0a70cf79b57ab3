__hermes_docker_system_file: /etc/docker/daemon.json
# What we wrote last, to tell our keys from the administrator's.
__hermes_docker_system_record: /etc/docker/hermes-stacks-keys.json
# Has the keys of a change from before daemon.json is written until the daemon has started with it.
__hermes_docker_system_pending: /etc/docker/hermes-stacks-pending.json
__hermes_docker_system_present: "{{ __hermes_docker_system_read.results[0].content | default('') | b64decode | trim | default('{}', true) | from_json }}"
__hermes_docker_system_ours: "{{ __hermes_docker_system_read.results[1].content | default('e30=') | b64decode | from_json }}"
__hermes_docker_system_unfinished: "{{ __hermes_docker_system_read.results[2].content | default('e30=') | b64decode | from_json }}"
__hermes_docker_system_wanted: "{{ __hermes_docker_system_present | combine(hermes_docker_system_config) }}"
