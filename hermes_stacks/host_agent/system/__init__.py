"""Reads and changes a host's files, users, processes and locks."""
