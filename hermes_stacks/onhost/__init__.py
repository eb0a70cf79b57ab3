"""All that runs on a host, with Python 3.9 and no packages.

The modules here are sent on standard input, and called through `Site.call`. Each of `scripts` is a program.
"""
