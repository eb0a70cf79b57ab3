"""Starts Hermes behind its wall, and supervises it."""
