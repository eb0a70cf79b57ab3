# yaml-language-server: $schema=schema.json
# Apptainer on a cluster, as you and without root. docs/backends/apptainer.md explains the keys.
# After `up`, start Hermes there with: ~/.config/hermes-stacks/STACK/enter hermes
config:
  hermes:schema: 2
  hermes:backend: singularity
  hermes:host: {address: login.example.edu, sudo: false}
  hermes:install: {pypi: "0.19.0"}
  hermes:image: python:3.12-slim        # or {archive: FILE}, from `docker save` or a finished SIF
  hermes:workspace: ~/hermes-workspaces/STACK   # commands see it as /workspace; no other file of theirs lasts
  hermes:network: none
  # hermes:mounts: [{source: /projects/genomes, target: /data}]   # read-only
  # hermes:singularity:
  #   path: /opt/apps/apptainer/bin/apptainer   # where it needs `module load`
  #   scratch: /scratch/you                     # each instance's home and /tmp
  #   cache: /projects/you                      # the SIF, where your home's quota is small
  #   definition: images/sandbox.def            # in place of `image`
  # hermes:model: {provider: openrouter, name: some/model}
