"""Watches the stacks of a host, and tells of their problems."""
