"""Saves and restores the workspace and the memory."""
