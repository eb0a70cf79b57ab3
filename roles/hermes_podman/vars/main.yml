__hermes_podman_needs:
  - {name: Podman, test: command -v podman, Debian: [podman, crun, fuse-overlayfs, uidmap], RedHat: [podman]}
  - name: catatonit
    test: command -v catatonit || test -x /usr/libexec/podman/catatonit
    Debian: [catatonit]
    RedHat: [catatonit]
__hermes_podman_version: "{{ __hermes_podman_answer.stdout.split()[2] }}"
__hermes_podman_major: "{{ __hermes_podman_version.split('.')[0] | int }}"
__hermes_podman_networks:
  slirp4netns: {name: slirp4netns, test: command -v slirp4netns, Debian: [slirp4netns], RedHat: [slirp4netns]}
  pasta: {name: pasta, test: command -v pasta, Debian: [passt], RedHat: [passt]}
__hermes_podman_command: "{{ ['podman'] + (['--root', hermes_podman_engine] if hermes_podman_engine else []) }}"
__hermes_podman_in_session: [sh, -c, 'XDG_RUNTIME_DIR="/run/user/$(id -u)" exec "$@"', sh]
