__hermes_docker_rootless_needs:
  - name: rootlesskit
    test: PATH=/usr/bin:/usr/sbin:/bin:/sbin; command -v rootlesskit
    Debian: [rootlesskit]
    Fedora: [moby-engine-rootless-extras]
    hint: docker-ce-rootless-extras from Docker's own repository
  - {name: slirp4netns, test: command -v slirp4netns, Debian: [slirp4netns], RedHat: [slirp4netns]}
  - {name: fuse-overlayfs, test: command -v fuse-overlayfs, Debian: [fuse-overlayfs], RedHat: [fuse-overlayfs]}
# In /etc, where the account cannot change them. The unit's condition keeps other accounts out.
__hermes_docker_rootless_unit: "docker-{{ hermes_docker_rootless_account }}.service"
__hermes_docker_rootless_unit_file: "/etc/systemd/user/{{ __hermes_docker_rootless_unit }}"
__hermes_docker_rootless_link: "/etc/systemd/user/default.target.wants/{{ __hermes_docker_rootless_unit }}"
__hermes_docker_rootless_config_file: "/etc/systemd/user/docker-{{ hermes_docker_rootless_account }}.json"
__hermes_docker_rootless_programs: "/etc/systemd/user/docker-{{ hermes_docker_rootless_account }}.bin"
__hermes_docker_rootless_systemctl:
  - sh
  - -c
  - exec runuser -u "$0" -- env XDG_RUNTIME_DIR="/run/user/$(id -u "$0")" systemctl --user "$@"
  - "{{ hermes_docker_rootless_account }}"
__hermes_docker_rootless_reload:
  - "{{ __hermes_docker_rootless_systemctl + ['daemon-reload'] }}"
  - "{{ __hermes_docker_rootless_systemctl + ['reset-failed'] }}"
  - "{{ __hermes_docker_rootless_systemctl + ['restart', __hermes_docker_rootless_unit] }}"
__hermes_docker_rootless_defaults:
  data-root: "{{ hermes_docker_rootless_engine }}"
  no-new-privileges: true
  log-driver: local
