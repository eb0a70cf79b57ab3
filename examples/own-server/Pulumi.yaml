name: own-server
runtime: python
options:
  refresh: always
