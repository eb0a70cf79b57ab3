"""The host agent: all that runs on a host, with Python 3.9 and no packages.

It travels as one archive, together with the `host` package of each backend and service.
"""
