- name: Look for Docker's snap
  ansible.builtin.stat:
    path: /snap/bin/docker
  register: __hermes_docker_snap

- name: Refuse Docker's snap
  ansible.builtin.fail:
    msg: >-
      Docker comes from snap, which cannot start a container with no-new-privileges. Remove it with
      `snap remove docker`, and use the docker.io package.
  when: __hermes_docker_snap.stat.exists
