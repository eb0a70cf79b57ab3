__hermes_docker_system_file: /etc/docker/daemon.json
# What we wrote last, to tell our keys from the administrator's.
__hermes_docker_system_record: /etc/docker/hermes-stacks-keys.json
__hermes_docker_system_present: "{{ __hermes_docker_system_read.results[0].content | default('') | b64decode | trim | default('{}', true) | from_json }}"
__hermes_docker_system_ours: "{{ __hermes_docker_system_read.results[1].content | default('e30=') | b64decode | from_json }}"
__hermes_docker_system_wanted: "{{ __hermes_docker_system_present | combine(hermes_docker_system_config) }}"
