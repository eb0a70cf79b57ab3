name: hermes
runtime:
  name: python
  options:
    toolchain: pip  # or a uv.lock or poetry.lock in a folder above would choose the Python
stackConfigDir: stacks
options:
  refresh: always  # so that `preview` finds drift and `up` repairs it
