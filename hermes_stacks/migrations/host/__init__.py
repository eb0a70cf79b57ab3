"""The conversions that run on the host, as part of the host agent."""
