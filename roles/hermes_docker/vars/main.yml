# Debian 13 split the client off. Testing has no number.
__hermes_docker_split: "{{ ansible_facts.distribution == 'Debian' and ansible_facts.distribution_major_version not in ['11', '12'] }}"
__hermes_docker_needs:
  - name: Docker
    test: command -v dockerd && command -v docker
    Debian: "{{ ['docker.io'] + (['docker-cli', 'docker-buildx'] if __hermes_docker_split else []) }}"
    Fedora: [moby-engine]
    hint: "docker-ce from Docker's own repository, or set `docker.runtime: podman`"
