"""The dashboard's part of the host agent."""
