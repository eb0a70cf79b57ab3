__hermes_image_own_engine:
  - sh
  - -c
  - export XDG_RUNTIME_DIR="/run/user/$(id -u)"; cd /; DOCKER_HOST="unix://$XDG_RUNTIME_DIR/docker.sock" exec "$@"
  - sh
__hermes_image_command: >-
  {{ (['runuser', '-u', hermes_image_account, '--'] if hermes_image_account else [])
     + (__hermes_image_own_engine if hermes_image_rootless else [])
     + ['env'] + hermes_image_variables.items() | map('join', '=') | list + hermes_image_engine }}
__hermes_image_inspect: [image, inspect, --format, !unsafe "{{.Id}}"]
# Others may use the same tag on a shared engine, and a digest is no tag.
__hermes_image_our_tag: >-
  {{ '@' not in hermes_image_name and (hermes_image_rootless or hermes_image_name.startswith('localhost/hermes-stacks/')) }}
# These two are ids, and empty where the engine has no such image.
__hermes_image_named: "{{ __hermes_image_found.results[0].stdout | trim }}"
__hermes_image_held: "{{ __hermes_image_found.results[1].stdout | default('') | trim }}"
# With the held image gone, whatever has our tag is a stranger. Fetching takes the tag from it.
__hermes_image_missing: >-
  {{ __hermes_image_held == '' and (__hermes_image_named == '' or (hermes_image_id != '' and __hermes_image_our_tag)) }}
__hermes_image_id: "{{ __hermes_image_fetched.stdout | default('') or __hermes_image_held or __hermes_image_named }}"
__hermes_image_info: "{{ __hermes_image_answer.stdout | from_json }}"
__hermes_image_controllers: "{{ __hermes_image_info.host.cgroupControllers | default([], true) }}"
__hermes_image_has_cgroups: "{{ __hermes_image_info.CgroupDriver | default('none') != 'none' }}"
# Docker's answer, then Podman's.
__hermes_image_enforces:
  cpus: "{{ (__hermes_image_has_cgroups and __hermes_image_info.CpuCfsQuota) or 'cpu' in __hermes_image_controllers }}"
  memory: "{{ (__hermes_image_has_cgroups and __hermes_image_info.MemoryLimit) or 'memory' in __hermes_image_controllers }}"
  processes: "{{ (__hermes_image_has_cgroups and __hermes_image_info.PidsLimit) or 'pids' in __hermes_image_controllers }}"
__hermes_image_ignored: "{{ hermes_image_limits | difference(__hermes_image_enforces | dict2items | selectattr('value') | map(attribute='key')) | sort }}"
__hermes_image_shell: "{{ __hermes_image_command | map('quote') | join(' ') }}"
# Podman 5 would build with pasta, which need not be installed. Its sandboxes use slirp4netns too.
__hermes_image_build_flags: >-
  --quiet{{ ' --network=slirp4netns' if (__hermes_image_info.version.Version | default('')).startswith('5.') else '' }}
# With no bridge and no session, it needs neither iptables nor cgroups.
__hermes_image_builder_daemon:
  bridge: none
  iptables: false
  ip6tables: false
  ip-forward: false
  exec-opts: [native.cgroupdriver=cgroupfs]
