"""Functions that `Site.call` sends to a host and runs there. Standard library only, Python 3.9."""
