# yaml-language-server: $schema=schema.json
# One repository, on this machine, with a network for packages and no way to push.
config:
  hermes:schema: 2
  hermes:install: {pypi: "0.19.0"}
  hermes:backend: docker
  hermes:image: {build: images/sandbox}
  hermes:workspace: ~/code/my-repo
  hermes:limits: {cpus: 4, memory: 8GiB, processes: 1024}
  hermes:timeout: 15m
  hermes:env: {GIT_AUTHOR_NAME: Hermes, GIT_AUTHOR_EMAIL: hermes@example.com}
  hermes:approvals:
    deny: ["*git push*"]
