name: hermes
runtime: python
stackConfigDir: stacks
options:
  refresh: always  # so that `preview` finds drift and `up` repairs it
