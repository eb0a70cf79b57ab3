__hermes_podman_needs:
  - {name: Podman, test: command -v podman, Debian: [podman, crun, fuse-overlayfs, uidmap], RedHat: [podman]}
  - {name: slirp4netns, test: command -v slirp4netns, Debian: [slirp4netns], RedHat: [slirp4netns]}
  - name: catatonit
    test: command -v catatonit || test -x /usr/libexec/podman/catatonit
    Debian: [catatonit]
    RedHat: [catatonit]
__hermes_podman_command: "{{ ['podman'] + (['--root', hermes_podman_engine] if hermes_podman_engine else []) }}"
__hermes_podman_in_session: [sh, -c, 'XDG_RUNTIME_DIR="/run/user/$(id -u)" exec "$@"', sh]
