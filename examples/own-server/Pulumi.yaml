name: own-server
runtime: {name: python, options: {toolchain: pip}}
options:
  refresh: always
